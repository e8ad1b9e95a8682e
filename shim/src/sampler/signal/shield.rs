//! Keeps a timer's signal out of calls that wait. Only gVisor needs this: it sends the signal from outside the thread,
//! at any moment, and so half of the samples of a busy server would end a wait or cut a write short.
//!
//! A signal that comes during such a call is handled just after it, so its time still goes to the caller.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jitperf_guest::{SignalSet, keeping_errno};

use super::{SAMPLE_SIGNAL_SET, action};
use crate::sys::hooks;

static IS_RAISED: AtomicBool = AtomicBool::new(false);

// Each argument and each result fits a word, and is only passed on. Other modules hook `write` and the waits that have a
// signal mask. The kernel itself restarts the calls that are in neither place, such as `waitpid`.
hooks! {
    [pause] () -> isize = |next| shielded(|| next());
    [sleep usleep] (a: usize) -> isize = |next| shielded(|| next(a));
    [nanosleep sem_timedwait] (a: usize, b: usize) -> isize = |next| shielded(|| next(a, b));
    [accept connect poll read recvmsg sem_clockwait sendmsg] (a: usize, b: usize, c: usize) -> isize =
        |next| shielded(|| next(a, b, c));
    [__poll_chk accept4 clock_nanosleep epoll_wait recv send] (a: usize, b: usize, c: usize, d: usize) -> isize =
        |next| shielded(|| next(a, b, c, d));
    [select] (a: usize, b: usize, c: usize, d: usize, e: usize) -> isize = |next| shielded(|| next(a, b, c, d, e));
    [recvfrom sendto] (a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize =
        |next| shielded(|| next(a, b, c, d, e, f));
}

pub(crate) fn raise_shield() {
    IS_RAISED.store(true, Relaxed);
}

/// A program with a handler for the signal expects it to end a wait.
#[inline]
pub(super) fn is_needed() -> bool {
    IS_RAISED.load(Relaxed) && !action::has_handler()
}

/// Runs a call that may wait. It is `Copy`, so there is nothing to drop if the thread is cancelled.
#[inline]
pub(crate) fn shielded<T>(call: impl FnOnce() -> T + Copy) -> T {
    if !is_needed() {
        return call();
    }
    let earlier = block();
    let result = call();
    unblock_unless_in(earlier);
    result
}

#[cold]
fn block() -> SignalSet {
    SAMPLE_SIGNAL_SET.block()
}

#[cold]
fn unblock_unless_in(earlier: SignalSet) {
    if !earlier.includes(SAMPLE_SIGNAL_SET) {
        keeping_errno(|| SAMPLE_SIGNAL_SET.unblock());
    }
}
