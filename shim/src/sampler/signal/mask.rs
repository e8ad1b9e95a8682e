//! Keeps the signal unblocked in a thread that believes it to be blocked.
//!
//! A blocked sample would stay pending. It would end the next wait that unblocks signals with EINTR, and `sigwait` and
//! a `signalfd` would take it for the program's. So the kernel blocks the signal only once one of the program's own has
//! come and has to wait.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use jitperf_guest::SignalSet;
use libc::{SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK, sigset_t, ucontext_t};

use super::thread::Thread;
use super::{OURS, action, senders};
use crate::sys::cpu;

/// What the program believes of a thread's mask.
#[derive(Default)]
pub(super) struct Belief {
    /// The mask that it has set last.
    mask: AtomicU64,
    /// Whether it is in a wait with a mask of its own, which lets the signal in.
    is_waiting: AtomicBool,
}

impl Belief {
    pub(super) fn inherit(&self, parent: &Self) {
        self.mask.store(parent.mask.load(Relaxed), Relaxed);
    }

    fn set(&self, mask: SignalSet) {
        self.mask.store(mask.0 & SignalSet::BLOCKABLE.0, Relaxed);
    }

    /// `siglongjmp`, the return from a handler and Go's runtime change the mask past our hooks. That shows in the other
    /// signals that were blocked together with ours.
    fn blocks_ours(&self, in_kernel: SignalSet) -> bool {
        let believed = SignalSet(self.mask.load(Relaxed));
        believed.includes(OURS) && in_kernel.with(OURS).includes(believed)
    }
}

/// The belief of this thread, if our handler is there to keep it up.
#[inline]
fn belief() -> Option<&'static Belief> {
    Thread::current().filter(|_| action::is_taken_over()).map(|thread| &thread.mask)
}

/// If the kernel blocks the signal in this thread, makes that a mere belief.
pub(crate) fn adopt() {
    let Some(belief) = belief() else { return };
    let in_kernel = SignalSet::blocked();
    if in_kernel.includes(OURS) {
        belief.set(in_kernel);
        OURS.unblock();
    }
}

/// Blocks the signal in a thread that is about to end, if that is what the program believes.
pub(super) fn give_back(thread: &Thread) {
    if thread.mask.blocks_ours(SignalSet::blocked()) {
        OURS.block();
    }
}

/// Whether a signal that has arrived in this context would have stayed pending without us.
pub(super) fn is_blocked_for_program(context: &ucontext_t) -> bool {
    let Some(Thread { mask: belief, .. }) = Thread::current() else { return false };
    let in_kernel = SignalSet::read(&context.uc_sigmask);
    // After a wait the context has the mask from before it. A signal that this blocks has come by the wait's own mask.
    let has_ended_a_wait = in_kernel.includes(OURS)
        || (belief.is_waiting.load(Relaxed) && cpu::system_call_result(context) == -(libc::EINTR as isize));
    belief.blocks_ours(in_kernel) && !has_ended_a_wait
}

/// Does what `sigprocmask` or `pthread_sigmask` would seem to do without us. `change` is that function, for a set.
///
/// The pointers must be null or valid. They may be the same.
#[inline]
pub(super) unsafe fn exchange(
    how: c_int,
    set: *const sigset_t,
    old: *mut sigset_t,
    change: impl FnOnce(*const sigset_t) -> c_int,
) -> c_int {
    let Some(belief) = belief() else { return change(set) };
    let in_kernel = SignalSet::blocked();
    let before = if belief.blocks_ours(in_kernel) { in_kernel.with(OURS) } else { in_kernel };
    // SAFETY: the caller's promise.
    let mut set = unsafe { set.as_ref() }.copied();
    if let Some(set) = &mut set {
        let given = SignalSet::read(set);
        match how {
            SIG_BLOCK => belief.set(before.with(given)),
            SIG_UNBLOCK => belief.set(before.without(given)),
            SIG_SETMASK => belief.set(given),
            _ => {}
        }
        if how != SIG_UNBLOCK && !in_kernel.includes(OURS) {
            given.without(OURS).write(set);
        }
    }
    let result = change(set.as_ref().map_or(std::ptr::null(), std::ptr::from_ref));
    if result == 0
        // SAFETY: the caller's promise.
        && let Some(old) = unsafe { old.as_mut() }
    {
        before.write(old);
    }
    result
}

/// Runs a wait, such as `ppoll`, that has a mask of its own if `has_mask`.
#[inline]
pub(super) fn wait_with_mask(has_mask: bool, wait: impl FnOnce() -> c_int) -> c_int {
    let Some(belief) = has_mask.then(belief).flatten() else { return wait() };
    adopt();
    let was_waiting = belief.is_waiting.swap(true, Relaxed);
    let result = wait();
    belief.is_waiting.store(was_waiting, Relaxed);
    result
}

/// Runs a wait for one of the signals in `set`, which must be null or valid. `took_ours` judges its result.
#[inline]
pub(super) unsafe fn wait_for_signal(
    set: *const sigset_t,
    wait: impl FnOnce() -> c_int,
    took_ours: impl FnOnce(c_int) -> bool,
) -> c_int {
    // SAFETY: the caller's promise.
    if belief().is_none() || !unsafe { set.as_ref() }.is_some_and(|set| SignalSet::read(set).includes(OURS)) {
        return wait();
    }
    adopt();
    let result = wait();
    if took_ours(result) {
        senders::forget_announced();
    }
    result
}
