//! The frame evaluator that sends each Python call through its function's trampoline.
//!
//! The usual paths end in a tail call, so that no frame of ours shows in a profile or takes up stack.
#![allow(unsafe_code)]

use std::ffi::c_int;

use pyo3::ffi::{self, PyObject, PyThreadState};
use pyo3::{Borrowed, Python};

use super::cpython::{self, Evaluator, Frame, c_calls, evaluate_plainly};
use super::{BINDER, cache, resume, stack, suspend};

/// # Safety
/// CPython calls this, on an attached thread, with a frame that is ready to run. The same goes for the
/// other functions here.
pub(super) unsafe extern "C-unwind" fn evaluate(
    thread: *mut PyThreadState,
    frame: *mut Frame,
    throw: c_int,
) -> *mut PyObject {
    // SAFETY: the arguments are CPython's, and the cache holds only trampolines.
    unsafe {
        match cache::get((*frame).code().addr()) {
            Some(trampoline) if stack::is_shallow_on_main_thread() && c_calls::are_plentiful(thread) => {
                bounce(trampoline, thread, frame, throw)
            }
            _ => evaluate_slowly(thread, frame, throw),
        }
    }
}

#[inline(never)]
unsafe extern "C-unwind" fn evaluate_slowly(
    thread: *mut PyThreadState,
    frame: *mut Frame,
    throw: c_int,
) -> *mut PyObject {
    // SAFETY: as for `evaluate`.
    unsafe {
        if !(stack::is_shallow() && c_calls::are_plentiful(thread)) {
            if cpython::INLINES_CALLS {
                return evaluate_unhooked(thread, frame, throw);
            }
            if stack::is_exhausted() {
                // These versions have no such guard, and their callers clean up a frame that never ran.
                let message = c"maximum recursion depth exceeded: the C stack is full";
                ffi::PyErr_SetString(ffi::PyExc_RecursionError, message.as_ptr());
                return std::ptr::null_mut();
            }
        }
        let code = (*frame).code();
        match cache::get(code.addr()).or_else(|| look_up(code)) {
            Some(trampoline) => bounce(trampoline, thread, frame, throw),
            None => evaluate_plainly(thread, frame, throw),
        }
    }
}

#[inline(never)]
unsafe fn look_up(code: *mut PyObject) -> Option<usize> {
    // SAFETY: the thread is attached, and the frame keeps its code object alive.
    let code = unsafe { Borrowed::from_ptr(Python::assume_attached(), code) };
    Some(BINDER.get(code.py())?.trampoline(&code))
}

/// Workaround "unhook when deep", for CPython 3.11 and later: any hook makes Python calls recurse in C, so
/// a recursion that needs no C stack without it would overflow.
#[cold]
#[inline(never)]
unsafe extern "C-unwind" fn evaluate_unhooked(
    thread: *mut PyThreadState,
    frame: *mut Frame,
    throw: c_int,
) -> *mut PyObject {
    // SAFETY: as for `evaluate`.
    unsafe {
        let py = Python::assume_attached();
        match BINDER.get(py) {
            Some(binder) if suspend(py) => {
                let result = bounce(binder.too_deep, thread, frame, throw);
                resume(py);
                result
            }
            _ => evaluate_plainly(thread, frame, throw),
        }
    }
}

#[inline(always)]
unsafe fn bounce(
    trampoline: usize,
    thread: *mut PyThreadState,
    frame: *mut Frame,
    throw: c_int,
) -> *mut PyObject {
    type Code =
        unsafe extern "C-unwind" fn(*mut PyThreadState, *mut Frame, c_int, Evaluator) -> *mut PyObject;
    // SAFETY: the address is that of one of the agent's trampolines, which has this signature.
    unsafe {
        let code: Code = std::mem::transmute(std::ptr::with_exposed_provenance::<u8>(trampoline));
        code(thread, frame, throw, evaluate_plainly)
    }
}
