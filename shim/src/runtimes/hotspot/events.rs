//! The JVM's events.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::iter;
use std::sync::OnceLock;

use super::compiled::{self, Stretch};
use super::ffi::{Callbacks, Class, InlineRecord, Interface, Jvmti, Location, Method, Record, array};
use super::internals::Layout;
use crate::guard::as_guest;
use crate::settings::Hook;
use crate::sighting;

/// Set if interpreted frames are to get names.
pub(super) static LAYOUT: OnceLock<Option<Layout>> = OnceLock::new();

pub(super) fn callbacks() -> Callbacks {
    Callbacks {
        started: Some(started),
        prepared: Some(prepared),
        compiled: Some(loaded),
        unloaded: Some(unloaded),
        generated: Some(generated),
        ..Callbacks::default()
    }
}

fn if_wanted(work: impl FnOnce()) {
    as_guest(|| sighting::is_wanted(Hook::Jvmti).then(work));
}

extern "C" fn started(jvmti: Jvmti, _: Interface, _thread: usize) {
    if_wanted(|| _ = jvmti.current_threads_name().and_then(|name| super::thread_name::tell(&name)));
}

extern "C" fn prepared(jvmti: Jvmti, _: Interface, _thread: usize, class: Class) {
    log_class(jvmti, class);
}

pub(super) fn log_class(jvmti: Jvmti, class: Class) {
    if let Some(Some(layout)) = LAYOUT.get() {
        if_wanted(|| _ = super::bytecode::prepared(jvmti, layout, class));
    }
}

unsafe extern "C" fn loaded(
    jvmti: Jvmti,
    method: Method,
    size: i32,
    address: usize,
    location_count: i32,
    locations: *const Location,
    records: *const Record,
) {
    if_wanted(|| {
        // SAFETY: the arguments are the JVM's.
        let stretches = unsafe {
            with_inlines(records).unwrap_or_else(|| without_inlines(method, array(locations, location_count)))
        };
        compiled::loaded(jvmti, method, address, size.max(0) as usize, &stretches);
    });
}

/// HotSpot notes each position at the address after its code.
unsafe fn with_inlines(records: *const Record) -> Option<Vec<Stretch>> {
    const INLINE_INFO: i32 = 2;
    // SAFETY: the caller gives null or a list, in which each record's kind tells its type.
    unsafe {
        let inlining =
            iter::successors(Some(records), |record| Some(record.as_ref()?.next)).find(|record| {
                record.as_ref().is_some_and(|it| (it.kind, it.major_version) == (INLINE_INFO, 1))
            })?;
        let inlining = &*inlining.cast::<InlineRecord>();
        let stretches = array(inlining.stacks, inlining.count).iter().map(|stack| {
            let frames = array(stack.methods, stack.depth).iter().zip(array(stack.bytecodes, stack.depth));
            let frames = frames.rev().map(|(&method, &bytecode)| (method, bytecode.into())).collect();
            Stretch { end: stack.address, frames }
        });
        Some(stretches.collect())
    }
}

/// The standard's map, which notes where each position starts.
fn without_inlines(method: Method, locations: &[Location]) -> Vec<Stretch> {
    let ends = locations.iter().skip(1).map(|next| next.address).chain([usize::MAX]);
    locations
        .iter()
        .zip(ends)
        .map(|(start, end)| Stretch { end, frames: vec![(method, start.bytecode)] })
        .collect()
}

extern "C" fn unloaded(_: Jvmti, method: Method, address: usize) {
    as_guest(|| compiled::unloaded(method, address));
}

unsafe extern "C" fn generated(_: Jvmti, name: *const c_char, address: usize, size: i32) {
    if !name.is_null() {
        // SAFETY: the JVM gives a string.
        let name = unsafe { CStr::from_ptr(name) }.to_bytes();
        if_wanted(|| super::generated(name, address, size.max(0) as usize));
    }
}
