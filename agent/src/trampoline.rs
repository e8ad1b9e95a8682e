#![allow(unsafe_code)]

use std::ptr;

type Evaluator = unsafe extern "C-unwind" fn(*mut (), *mut (), *mut ()) -> *mut ();
type Code = unsafe extern "C-unwind" fn(*mut (), *mut (), *mut (), Evaluator) -> *mut ();

/// A native frame that stands for an interpreted function, from [`Agent::trampoline`](crate::Agent::trampoline).
///
/// Its code is never unmapped or changed, so it is always safe to call. The default makes no frame.
#[derive(Clone, Copy, Debug)]
pub struct Trampoline(Code);

impl Trampoline {
    /// Runs `work` inside the frame. A panic passes through, and so does any other unwinding.
    #[inline]
    pub fn call<F: FnOnce() -> R, R>(self, work: F) -> R {
        unsafe extern "C-unwind" fn run<F: FnOnce() -> R, R>(
            work: *mut (),
            result: *mut (),
            _: *mut (),
        ) -> *mut () {
            // SAFETY: both are the variables of `call`, which waits.
            let (work, result) = unsafe { (&mut *work.cast::<Option<F>>(), &mut *result.cast()) };
            *result = work.take().map(|work| work());
            ptr::null_mut()
        }
        let (mut work, mut result) = (Some(work), None::<R>);
        // SAFETY: the code only calls its fourth argument with the first three.
        unsafe { self.0((&raw mut work).cast(), (&raw mut result).cast(), ptr::null_mut(), run::<F, R>) };
        result.expect("a trampoline calls its evaluator")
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
