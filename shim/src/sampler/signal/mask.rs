//! Keeps the signal unblocked in the kernel, even in a thread that has asked to block it.
//!
//! A blocked sample would stay pending. It would end the next wait that unblocks signals with EINTR, and `sigwait` and
//! a `signalfd` would take it for the program's. So the kernel blocks the signal only once a signal of the program's own
//! has come and has to wait.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use jitperf_guest::{SignalSet, keeping_errno};
use libc::{SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK, siginfo_t, sigset_t, ucontext_t};

use super::thread::ThreadSignalState;
use super::{SAMPLE_SIGNAL_SET, action, handler, senders, shield};
use crate::sys::cpu;

/// A thread's signal mask as the program sees it.
#[derive(Default)]
pub(super) struct ProgramMask {
    /// The mask that the program has set last.
    mask: AtomicU64,
    /// Whether the thread is in a wait with a mask of its own, such as `ppoll`. That mask may let the signal in.
    is_waiting: AtomicBool,
}

impl ProgramMask {
    pub(super) fn inherit(&self, parent: &Self) {
        self.mask.store(parent.mask.load(Relaxed), Relaxed);
    }

    fn set(&self, mask: SignalSet) {
        self.mask.store(mask.0 & SignalSet::BLOCKABLE.0, Relaxed);
    }

    /// Whether the program has our signal blocked, while the kernel's mask is `in_kernel`.
    ///
    /// `siglongjmp`, the return from a handler and Go's runtime change the mask past our hooks. So the stored mask counts
    /// only while the kernel still blocks all its other signals.
    fn blocks_ours(&self, in_kernel: SignalSet) -> bool {
        let programs = SignalSet(self.mask.load(Relaxed));
        programs.includes(SAMPLE_SIGNAL_SET) && in_kernel.with(SAMPLE_SIGNAL_SET).includes(programs)
    }
}

/// This thread's mask as the program sees it, if our handler is installed.
#[inline]
fn program_mask() -> Option<&'static ProgramMask> {
    ThreadSignalState::current().filter(|_| action::is_taken_over()).map(|thread| &thread.mask)
}

/// If the kernel blocks our signal in this thread, unblocks it. The program still sees it as blocked.
pub(crate) fn unblock_in_kernel() {
    let Some(program_mask) = program_mask() else { return };
    let in_kernel = SignalSet::blocked();
    if in_kernel.includes(SAMPLE_SIGNAL_SET) {
        program_mask.set(in_kernel);
        SAMPLE_SIGNAL_SET.unblock();
    }
}

/// Blocks the signal in the current thread, if the program has it blocked.
pub(super) fn restore_in_kernel(thread: &ThreadSignalState) {
    let may_be_blocked = SignalSet(thread.mask.mask.load(Relaxed)).includes(SAMPLE_SIGNAL_SET);
    if may_be_blocked && thread.mask.blocks_ours(SignalSet::blocked()) {
        SAMPLE_SIGNAL_SET.block();
    }
}

/// Whether a signal that has arrived in this context would have stayed pending without us.
pub(super) fn is_blocked_for_program(context: &ucontext_t) -> bool {
    let Some(ThreadSignalState { mask: program_mask, .. }) = ThreadSignalState::current() else {
        return false;
    };
    let in_kernel = SignalSet::read(&context.uc_sigmask);
    // After a wait the context has the mask from before it. If that mask blocks our signal, the wait's own mask
    // has let the signal in.
    let has_ended_a_wait = in_kernel.includes(SAMPLE_SIGNAL_SET)
        || (program_mask.is_waiting.load(Relaxed)
            && cpu::system_call_result(context) == -(libc::EINTR as isize));
    program_mask.blocks_ours(in_kernel) && !has_ended_a_wait
}

/// Does what `sigprocmask` or `pthread_sigmask` would seem to do without us. `change` calls that function with a set.
///
/// The pointers must be null or valid. They may be the same.
#[inline]
pub(super) unsafe fn exchange(
    how: c_int,
    set: *const sigset_t,
    old: *mut sigset_t,
    change: impl FnOnce(*const sigset_t) -> c_int,
) -> c_int {
    let Some(program_mask) = program_mask() else { return change(set) };
    let in_kernel = SignalSet::blocked();
    let before =
        if program_mask.blocks_ours(in_kernel) { in_kernel.with(SAMPLE_SIGNAL_SET) } else { in_kernel };
    // SAFETY: the caller's promise.
    let mut set = unsafe { set.as_ref() }.copied();
    if let Some(set) = &mut set {
        let given = SignalSet::read(set);
        match how {
            SIG_BLOCK => program_mask.set(before.with(given)),
            SIG_UNBLOCK => program_mask.set(before.without(given)),
            SIG_SETMASK => program_mask.set(given),
            _ => {}
        }
        // The kernel is not asked to block our signal, unless it does so already for a signal that has to wait.
        if how != SIG_UNBLOCK && !in_kernel.includes(SAMPLE_SIGNAL_SET) {
            given.without(SAMPLE_SIGNAL_SET).write(set);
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

/// Runs a call that starts a program, which inherits the kernel's mask and must get the program's.
#[inline]
pub(crate) fn with_programs_mask<T>(start: impl FnOnce() -> T + Copy) -> T {
    let Some(thread) = ThreadSignalState::current() else { return start() };
    restore_in_kernel(thread);
    let result = start();
    keeping_errno(unblock_in_kernel);
    result
}

/// Runs a wait that can have a mask of its own, such as `ppoll`. `wait` calls it with a mask.
///
/// `set` must be null or valid.
#[inline]
pub(super) unsafe fn wait_with_mask(
    set: *const sigset_t,
    wait: impl FnOnce(*const sigset_t) -> c_int + Copy,
) -> c_int {
    if set.is_null() {
        return shield::shielded(|| wait(set));
    }
    let Some(program_mask) = program_mask() else { return wait(set) };
    unblock_in_kernel();
    if shield::is_needed() {
        // SAFETY: the caller's promise.
        let mut with_ours = unsafe { *set };
        SignalSet::read(&with_ours).with(SAMPLE_SIGNAL_SET).write(&mut with_ours);
        return wait(&with_ours);
    }
    let was_waiting = program_mask.is_waiting.swap(true, Relaxed);
    let result = wait(set);
    program_mask.is_waiting.store(was_waiting, Relaxed);
    result
}

/// Runs a wait for one of the signals in `set`, which must be null or valid. `took_ours` says whether the
/// wait's result means that it has taken our signal. `hand_over` gives the result for a signal that we have taken.
#[inline]
pub(super) unsafe fn wait_for_signal(
    set: *const sigset_t,
    wait: impl FnOnce() -> c_int + Copy,
    took_ours: impl FnOnce(c_int) -> bool,
    hand_over: impl FnOnce(siginfo_t) -> c_int,
) -> c_int {
    // SAFETY: the caller's promise.
    let waits_for_ours =
        || unsafe { set.as_ref() }.is_some_and(|set| SignalSet::read(set).includes(SAMPLE_SIGNAL_SET));
    if program_mask().is_none() || !waits_for_ours() {
        return shield::shielded(wait);
    }
    unblock_in_kernel();
    // If a signal of the program's is waiting, the kernel blocks it again by now, and a sample may get ahead of it.
    if SignalSet::blocked().includes(SAMPLE_SIGNAL_SET) {
        if let Some(info) = keeping_errno(handler::take_waiting_signal) {
            senders::forget_announced();
            return hand_over(info);
        }
        unblock_in_kernel();
    }
    let result = wait();
    if took_ours(result) {
        senders::forget_announced();
    }
    result
}
