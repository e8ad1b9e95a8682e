//! Holds off this thread's signals and its cancellation.

use std::ffi::c_int;
use std::mem::ManuallyDrop;

use super::errno::keeping_errno;
use super::mask::SignalSet;

// Enabling cancellation again may act on it, which unwinds.
unsafe extern "C-unwind" {
    fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
}

/// While it lives, `pthread_cancel` waits. Cancelled in a system call, a thread would take its locks with it.
#[derive(Debug)]
pub struct NoCancel(c_int);

impl NoCancel {
    /// Disables cancellation.
    #[allow(clippy::new_without_default, reason = "it is a guard")]
    pub fn new() -> Self {
        const PTHREAD_CANCEL_DISABLE: c_int = 1;
        let mut old = 0;
        // SAFETY: the pointer is valid for the call.
        unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut old) };
        Self(old)
    }
}

impl Drop for NoCancel {
    fn drop(&mut self) {
        // SAFETY: the pointer is valid for the call.
        unsafe { pthread_setcancelstate(self.0, &mut 0) };
    }
}

/// While it lives, this thread's signals wait.
pub struct BlockedSignals(SignalSet);

impl BlockedSignals {
    /// Blocks all but the signals that a thread brings on itself by a fault.
    #[allow(clippy::new_without_default, reason = "it is a guard")]
    pub fn new() -> Self {
        Self(SignalSet::ASYNCHRONOUS.block())
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        self.0.make_the_mask();
    }
}

/// Runs `work`, which must not panic, with `errno` kept and with signals and cancellation held off.
///
/// The guards are dropped by hand: a cancellation may act at the end, and then no frame may have anything to
/// drop.
pub fn undisturbed<T>(work: impl FnOnce() -> T) -> T {
    keeping_errno(|| {
        let no_cancel = ManuallyDrop::new(NoCancel::new());
        let blocked = ManuallyDrop::new(BlockedSignals::new());
        let result = work();
        drop(ManuallyDrop::into_inner(blocked));
        drop(ManuallyDrop::into_inner(no_cancel));
        result
    })
}
