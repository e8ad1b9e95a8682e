#![allow(unsafe_code)]

use std::panic::{self, AssertUnwindSafe};
use std::ptr;

type Evaluator = unsafe extern "C-unwind" fn(*mut (), *mut (), *mut ()) -> *mut ();
type Code = unsafe extern "C-unwind" fn(*mut (), *mut (), *mut (), Evaluator) -> *mut ();

/// A native frame that stands for an interpreted function, from [`Agent::trampoline`](crate::Agent::trampoline).
///
/// Its code is never unmapped or changed, so it is always safe to call. The default makes no frame.
#[derive(Clone, Copy, Debug)]
pub struct Trampoline(Code);

impl Trampoline {
    /// Runs `work` inside the frame. A panic passes through.
    #[inline]
    pub fn call<F: FnOnce() -> R, R>(self, work: F) -> R {
        // No unwinder in the process knows the frame, so a panic is carried across it by hand.
        unsafe extern "C-unwind" fn run<F: FnOnce() -> R, R>(
            work: *mut (),
            result: *mut (),
            _: *mut (),
        ) -> *mut () {
            // SAFETY: both are the variables of `call`, which waits.
            let (work, result) = unsafe { (&mut *work.cast::<Option<F>>(), &mut *result.cast()) };
            *result = work.take().map(|work| panic::catch_unwind(AssertUnwindSafe(work)));
            ptr::null_mut()
        }
        let (mut work, mut result) = (Some(work), None::<std::thread::Result<R>>);
        // SAFETY: the code only calls its fourth argument with the first three.
        unsafe { self.0((&raw mut work).cast(), (&raw mut result).cast(), ptr::null_mut(), run::<F, R>) };
        result
            .expect("a trampoline calls its evaluator")
            .unwrap_or_else(|payload| panic::resume_unwind(payload))
    }

    /// Where the code is, for an interpreter that calls it by itself. It is a C function of four pointers, which
    /// calls the fourth with the first three and returns its result.
    #[inline]
    pub fn address(self) -> usize {
        self.0 as usize
    }

    /// There must be a trampoline's code at `address` for good.
    pub(crate) unsafe fn at(address: usize) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { std::mem::transmute::<*const (), Code>(ptr::with_exposed_provenance(address)) })
    }
}

impl Default for Trampoline {
    fn default() -> Self {
        unsafe extern "C-unwind" fn pass(a: *mut (), b: *mut (), c: *mut (), evaluate: Evaluator) -> *mut () {
            // SAFETY: the caller vouches for the evaluator and its arguments.
            unsafe { evaluate(a, b, c) }
        }
        Self(pass)
    }
}
