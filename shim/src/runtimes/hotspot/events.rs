//! The callbacks for the JVM's events. Each has the name of its event.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::sync::OnceLock;

use super::compiled::{self, BytecodePosition, CodeRange};
use super::ffi::{
    self, AddressLocation, Callbacks, ClassRef, CompileRecord, InlineRecord, Interface, Jvmti, MethodId,
    array,
};
use super::internals::MethodLayout;
use super::{bytecode, carriers, stubs, thread_name};
use crate::guard::as_guest;
use crate::settings::Hook;
use crate::sighting;

/// Set if interpreted frames are to get names.
pub(super) static METHOD_LAYOUT: OnceLock<Option<MethodLayout>> = OnceLock::new();

pub(super) fn callbacks() -> Callbacks {
    Callbacks {
        thread_start: Some(thread_start),
        class_prepare: Some(class_prepare),
        compiled_method_load: Some(compiled_method_load),
        compiled_method_unload: Some(compiled_method_unload),
        dynamic_code_generated: Some(dynamic_code_generated),
        ..Callbacks::default()
    }
}

/// Runs `work` as a guest, if code is being logged.
fn if_wanted(work: impl FnOnce()) {
    as_guest(|| {
        if sighting::is_wanted(Hook::Jvmti) {
            work();
        }
    });
}

unsafe extern "C" fn thread_start(jvmti: Jvmti, jni: Interface, thread: usize) {
    if_wanted(|| {
        if let Some(name) = jvmti.current_threads_name() {
            thread_name::announce(&name);
        }
        // SAFETY: the arguments are the JVM's.
        let class = unsafe { ffi::class_of_object(jni, thread) };
        carriers::thread_has_started(jvmti, class);
    });
}

extern "C" fn class_prepare(jvmti: Jvmti, _jni: Interface, _thread: usize, class: ClassRef) {
    log_class(jvmti, class);
}

/// Logs a class's methods, if interpreted frames are to get names.
pub(super) fn log_class(jvmti: Jvmti, class: ClassRef) {
    if let Some(Some(layout)) = METHOD_LAYOUT.get() {
        if_wanted(|| {
            bytecode::log_class(jvmti, layout, class);
        });
    }
}

unsafe extern "C" fn compiled_method_load(
    jvmti: Jvmti,
    method: MethodId,
    size: i32,
    address: usize,
    location_count: i32,
    locations: *const AddressLocation,
    records: *const CompileRecord,
) {
    if_wanted(|| {
        // SAFETY: the arguments are the JVM's.
        let ranges = unsafe {
            match find_inline_record(records) {
                Some(record) => ranges_with_inlines(record),
                None => ranges_without_inlines(method, array(locations, location_count)),
            }
        };
        compiled::loaded(jvmti, method, address, size.max(0) as usize, &ranges);
    });
}

/// `next` must be null or the JVM's list of records.
unsafe fn find_inline_record<'a>(mut next: *const CompileRecord) -> Option<&'a InlineRecord> {
    const INLINE_INFO: i32 = 2;
    // SAFETY: the caller's promise. Each record's kind and version tell its type.
    unsafe {
        while let Some(record) = next.as_ref() {
            if record.kind == INLINE_INFO && record.major_version == 1 {
                return next.cast::<InlineRecord>().as_ref();
            }
            next = record.next;
        }
    }
    None
}

/// HotSpot notes each position at the address after its code. `record` must be the JVM's.
unsafe fn ranges_with_inlines(record: &InlineRecord) -> Vec<CodeRange> {
    // SAFETY: the caller's promise.
    let stacks = unsafe { array(record.stacks, record.count) };
    let ranges = stacks.iter().map(|stack| {
        // SAFETY: the caller's promise.
        let innermost_first =
            unsafe { array(stack.methods, stack.depth).iter().zip(array(stack.bytecodes, stack.depth)) };
        let frames =
            innermost_first.rev().map(|(&method, &index)| BytecodePosition { method, index: index.into() });
        CodeRange { end: stack.address, frames: frames.collect() }
    });
    ranges.collect()
}

/// The specification's own map notes each position at the address at which its code starts.
fn ranges_without_inlines(method: MethodId, locations: &[AddressLocation]) -> Vec<CodeRange> {
    let ends = locations.iter().skip(1).map(|next| next.address).chain([usize::MAX]);
    let ranges = locations.iter().zip(ends).map(|(location, end)| CodeRange {
        end,
        frames: vec![BytecodePosition { method, index: location.bytecode }],
    });
    ranges.collect()
}

extern "C" fn compiled_method_unload(_: Jvmti, method: MethodId, address: usize) {
    as_guest(|| compiled::unloaded(method, address));
}

unsafe extern "C" fn dynamic_code_generated(_: Jvmti, name: *const c_char, address: usize, size: i32) {
    if !name.is_null() {
        // SAFETY: the JVM gives a string.
        let name = unsafe { CStr::from_ptr(name) }.to_bytes();
        if_wanted(|| stubs::log(name, address, size.max(0) as usize));
    }
}
