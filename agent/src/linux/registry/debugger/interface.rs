//! The two symbols of GDB's JIT interface, and the list that they lead to.
#![allow(unsafe_code)]

use std::arch::global_asm;
use std::ptr;
use std::sync::atomic::{Ordering::Release, fence};

use super::{Debugger, Listener};
use crate::DEBUGGER_FILE_MARK;

const REGISTER: u32 = 1;
const UNREGISTER: u32 = 2;

/// GDB's `struct jit_descriptor`.
#[repr(C)]
struct Descriptor {
    version: u32,
    action: u32,
    relevant: *mut Entry,
    first: *mut Entry,
}

/// GDB's `struct jit_code_entry`.
#[repr(C)]
struct Entry {
    next: *mut Entry,
    previous: *mut Entry,
    file: *const u8,
    file_size: u64,
}

static LISTENER: &dyn Listener = &Debugger;

// Debuggers look for the first two symbols by name. They are weak, so that a program that also links LLVM has one list.
//
// The third is the only way to this module's code. Cargo gives a feature to all libraries of one build, so the preload
// library, which must stay small, defines that symbol as null, and the linker then leaves the code out.
global_asm!(
    r#"
    .pushsection .data.__jit_debug_descriptor, "aw"
    .balign 8
    .weak __jit_debug_descriptor
    .type __jit_debug_descriptor, %object
__jit_debug_descriptor:
    .4byte 1, 0
    .dc.a 0, 0
    .size __jit_debug_descriptor, . - __jit_debug_descriptor
    .popsection

    .pushsection .text.__jit_debug_register_code, "ax"
    .balign 16
    .weak __jit_debug_register_code
    .type __jit_debug_register_code, %function
__jit_debug_register_code:
    .cfi_startproc
    ret
    .cfi_endproc
    .size __jit_debug_register_code, . - __jit_debug_register_code
    .popsection

    .pushsection .data.rel.ro.jitperf_debugger_, "aw"
    .balign 8
    .weak jitperf_debugger_
    .hidden jitperf_debugger_
jitperf_debugger_:
    .dc.a {listener}
    .popsection
    "#,
    listener = sym LISTENER,
);

unsafe extern "C" {
    static mut __jit_debug_descriptor: Descriptor;
    /// A debugger has a breakpoint here.
    fn __jit_debug_register_code();
    static jitperf_debugger_: *const ();
}

pub(in super::super) fn if_linked() -> Option<&'static dyn Listener> {
    // SAFETY: the symbol never changes, and is null or the address of `LISTENER`.
    unsafe { jitperf_debugger_.cast::<&'static dyn Listener>().as_ref().copied() }
}

/// An ELF file that is in the list while this lives. It is made and dropped only under the lock of `FILES`.
pub(super) struct ListedFile {
    entry: *mut Entry,
    _bytes: Vec<u8>,
}

// SAFETY: the entry is on the heap, and is used only under that lock.
unsafe impl Send for ListedFile {}

impl ListedFile {
    pub(super) fn new(mut bytes: Vec<u8>) -> Self {
        let (offset, mark) = DEBUGGER_FILE_MARK;
        bytes[offset..][..mark.len()].copy_from_slice(&mark);
        bytes.shrink_to_fit();
        let descriptor = &raw mut __jit_debug_descriptor;
        // SAFETY: the lock is held, and each entry in the list is alive. The fence keeps the list whole at any
        // moment at which the process may crash.
        unsafe {
            let next = (*descriptor).first;
            let entry = Entry {
                next,
                previous: ptr::null_mut(),
                file: bytes.as_ptr(),
                file_size: bytes.len() as u64,
            };
            let entry = Box::into_raw(Box::new(entry));
            if !next.is_null() {
                (*next).previous = entry;
            }
            fence(Release);
            (*descriptor).first = entry;
            announce(REGISTER, entry);
            Self { entry, _bytes: bytes }
        }
    }
}

impl Drop for ListedFile {
    fn drop(&mut self) {
        // SAFETY: the lock is held, and each entry in the list is alive. This one comes from a box.
        unsafe {
            let Entry { next, previous, .. } = *self.entry;
            if previous.is_null() {
                __jit_debug_descriptor.first = next;
            } else {
                (*previous).next = next;
            }
            if !next.is_null() {
                (*next).previous = previous;
            }
            announce(UNREGISTER, self.entry);
            drop(Box::from_raw(self.entry));
        }
    }
}

/// # Safety
/// The lock of `FILES` is held, and `entry` is alive.
unsafe fn announce(action: u32, entry: *mut Entry) {
    const NO_ACTION: u32 = 0;
    // SAFETY: the caller's promise. The function does nothing.
    unsafe {
        __jit_debug_descriptor.relevant = entry;
        __jit_debug_descriptor.action = action;
        __jit_debug_register_code();
        __jit_debug_descriptor.action = NO_ACTION;
        __jit_debug_descriptor.relevant = ptr::null_mut();
    }
}
