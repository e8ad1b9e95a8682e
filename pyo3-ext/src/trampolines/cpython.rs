//! The parts of CPython that PEP 523 involves, and all that differs between its versions.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use pyo3::Python;
use pyo3::ffi::{self, PyInterpreterState, PyObject, PyThreadState};

/// Runs a frame. The ABI allows unwinding because CPython ends daemon threads with `pthread_exit`.
pub(super) type Evaluator =
    unsafe extern "C-unwind" fn(*mut PyThreadState, *mut Frame, c_int) -> *mut PyObject;

unsafe extern "C-unwind" {
    #[link_name = "_PyEval_EvalFrameDefault"]
    pub(super) fn evaluate_plainly(
        thread: *mut PyThreadState,
        frame: *mut Frame,
        throw: c_int,
    ) -> *mut PyObject;
}

unsafe extern "C" {
    fn _PyInterpreterState_GetEvalFrameFunc(interpreter: *mut PyInterpreterState) -> *const c_void;
    fn _PyInterpreterState_SetEvalFrameFunc(interpreter: *mut PyInterpreterState, evaluator: Evaluator);
}

/// Whether calls between Python functions take no C stack while no hook is set.
pub(super) const INLINES_CALLS: bool = cfg!(Py_3_11);

/// The attribute of a code object that names it best.
pub(super) const NAME_ATTRIBUTE: &str = if cfg!(Py_3_11) { "co_qualname" } else { "co_name" };

/// The start of `PyFrameObject` up to 3.10, and of `_PyInterpreterFrame` after.
#[repr(C)]
pub(super) struct Frame {
    #[cfg(not(Py_3_11))]
    _header: ffi::PyVarObject,
    #[cfg(not(Py_3_11))]
    _back: usize,
    #[cfg(all(Py_3_11, not(Py_3_12)))]
    _function_and_namespaces: [usize; 4],
    /// From 3.14 on, the lowest bit is a tag.
    code: *mut PyObject,
}

impl Frame {
    /// The code object, borrowed. The accessor would cost a call and a reference on every Python call.
    #[inline]
    pub(super) fn code(&self) -> *mut PyObject {
        self.code.map_addr(|address| address & !1)
    }
}

pub(super) fn evaluator_is_one_of(_: Python<'_>, evaluators: &[Evaluator]) -> bool {
    // SAFETY: the token shows that this thread is attached to an interpreter.
    let current = unsafe { _PyInterpreterState_GetEvalFrameFunc(ffi::PyInterpreterState_Get()) };
    evaluators.iter().any(|&evaluator| evaluator as *const c_void == current)
}

pub(super) fn set_evaluator(_: Python<'_>, evaluator: Evaluator) {
    // SAFETY: as above.
    unsafe { _PyInterpreterState_SetEvalFrameFunc(ffi::PyInterpreterState_Get(), evaluator) }
}

/// Runs `work` with `errno` and the pending exception put aside, and drops any exception that it leaves.
/// A frame that is resumed by `throw` starts with an exception pending.
#[allow(deprecated, reason = "their replacements need 3.12")]
pub(super) fn unobserved<T>(_: Python<'_>, work: impl FnOnce() -> T) -> T {
    let (mut kind, mut value, mut traceback) = (null_mut(), null_mut(), null_mut());
    // SAFETY: the thread is attached, and the references go back where they came from.
    unsafe {
        let errno = *libc::__errno_location();
        ffi::PyErr_Fetch(&mut kind, &mut value, &mut traceback);
        let result = work();
        ffi::PyErr_Restore(kind, value, traceback);
        *libc::__errno_location() = errno;
        result
    }
}

/// 3.12 and 3.13 allow each thread a fixed number of nested C calls, which hooked Python calls use up.
#[cfg(all(Py_3_12, not(Py_3_14)))]
pub(super) mod c_calls {
    use std::sync::atomic::AtomicI32;
    use std::sync::atomic::Ordering::Relaxed;

    use super::{PyThreadState, Python, c_int, ffi};

    /// The start of `PyThreadState`, as `cpython/pystate.h` has it.
    #[repr(C)]
    struct ThreadState {
        _links: [usize; 3],
        #[cfg(Py_3_13)]
        _eval_breaker: usize,
        _status: c_int,
        #[cfg(Py_3_13)]
        _whence_and_state: [c_int; 2],
        _py_recursion: [c_int; 2],
        c_recursion_remaining: c_int,
    }

    static HALF: AtomicI32 = AtomicI32::new(0);

    /// Notes the allowance, which differs between patch releases.
    pub(in super::super) fn measure(_: Python<'_>) {
        // SAFETY: an attached thread has a state.
        let remaining = unsafe { (*ffi::PyThreadState_Get().cast::<ThreadState>()).c_recursion_remaining };
        HALF.fetch_max(remaining / 2, Relaxed);
    }

    /// # Safety
    /// `thread` is the calling thread's state.
    #[inline]
    pub(in super::super) unsafe fn are_plentiful(thread: *mut PyThreadState) -> bool {
        // SAFETY: the caller's promise.
        unsafe { (*thread.cast::<ThreadState>()).c_recursion_remaining > HALF.load(Relaxed) }
    }
}

#[cfg(not(all(Py_3_12, not(Py_3_14))))]
pub(super) mod c_calls {
    pub(in super::super) fn measure(_: super::Python<'_>) {}

    #[inline]
    pub(in super::super) unsafe fn are_plentiful(_: *mut super::PyThreadState) -> bool {
        true
    }
}
