//! Keeps the action that the program has set for our signal, while the kernel has our handler.
//!
//! It also keeps samples off the program's signal stack while one of the program's other handlers runs there.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};
use std::{mem, ptr};

use jitperf_guest::{self as guest, SignalSet};
use jitperf_sampler::SIGNAL;
use libc::{SA_NODEFER, SA_ONSTACK, SA_RESETHAND, SA_RESTART, SA_SIGINFO, SIG_DFL, SIG_IGN, sigaction};

use super::{SAMPLE_SIGNAL_SET, exports, handler, senders};

/// Whether the kernel has our handler.
static IS_TAKEN_OVER: AtomicBool = AtomicBool::new(false);
static IS_GIVEN_BACK: AtomicBool = AtomicBool::new(false);
/// The three fields of the program's action for our signal.
static HANDLER: AtomicUsize = AtomicUsize::new(SIG_DFL);
static FLAGS: AtomicI32 = AtomicI32::new(0);
static MASK: AtomicU64 = AtomicU64::new(0);
/// The other signals to whose actions [`block_samples_if_needed`] has added our signal.
static CHANGED_ACTIONS: AtomicU64 = AtomicU64::new(0);

/// The program's handler for our signal.
pub(super) struct ProgramHandler {
    pub(super) address: usize,
    /// The signals to block while the handler runs.
    pub(super) mask: SignalSet,
}

#[inline]
pub(super) fn is_taken_over() -> bool {
    // The child of a `vfork` has actions and a mask of its own, and its parent's variables.
    IS_TAKEN_OVER.load(SeqCst) && !guest::is_vfork_child()
}

pub(super) fn is_given_back() -> bool {
    IS_GIVEN_BACK.load(SeqCst)
}

/// Installs our handler, and adapts the actions that the program has set so far.
pub(super) fn take_over() -> Option<()> {
    let programs_action = in_kernel(SIGNAL, None)?;
    exchange_ours(Some(programs_action))?;
    IS_TAKEN_OVER.store(true, SeqCst);
    for number in 1..=64 {
        if SignalSet::BLOCKABLE.includes(SignalSet::of(&[number]))
            && let Some(action) = in_kernel(number, None)
            && number != SIGNAL
            && must_block_samples(&action)
        {
            exchange_other(number, Some(action));
        }
    }
    Some(())
}

/// Undoes [`take_over`] for our signal.
pub(super) fn give_back() -> Option<()> {
    let programs_action = exchange_ours(None)?;
    IS_TAKEN_OVER.store(false, SeqCst);
    IS_GIVEN_BACK.store(true, SeqCst);
    in_kernel(SIGNAL, Some(&programs_action)).map(drop)
}

/// Whether the program has a handler for our signal.
pub(super) fn has_handler() -> bool {
    is_function(HANDLER.load(SeqCst))
}

/// Whether the program has a handler for any signal that can interrupt a system call.
pub(crate) fn has_asynchronous_handlers() -> bool {
    let is_handled = |number| in_kernel(number, None).is_some_and(|action| is_function(action.sa_sigaction));
    let others = SignalSet::ASYNCHRONOUS.without(SAMPLE_SIGNAL_SET);
    has_handler() || (1..=64).any(|number| others.includes(SignalSet::of(&[number])) && is_handled(number))
}

/// Does what `sigaction` would seem to do without us. `errno` tells of a failure.
pub(super) fn exchange(number: c_int, new: Option<sigaction>) -> Option<sigaction> {
    if number == SIGNAL { exchange_ours(new) } else { exchange_other(number, new) }
}

/// The handler to call now that the program's own signal has arrived, unless the program ignores the signal.
pub(super) fn handler_to_call() -> Option<ProgramHandler> {
    let flags = FLAGS.load(SeqCst);
    let address =
        if flags & SA_RESETHAND != 0 { HANDLER.swap(SIG_DFL, SeqCst) } else { HANDLER.load(SeqCst) };
    let mut mask = SignalSet(MASK.load(SeqCst));
    if flags & SA_NODEFER == 0 {
        mask = mask.with(SAMPLE_SIGNAL_SET);
    }
    is_function(address).then_some(ProgramHandler { address, mask })
}

/// Whether `handler` is an address, and not one of the two special values.
fn is_function(handler: usize) -> bool {
    handler != SIG_DFL && handler != SIG_IGN
}

/// Calls libc's `sigaction`, and returns the old action.
fn in_kernel(number: c_int, new: Option<&sigaction>) -> Option<sigaction> {
    // SAFETY: zeros are a valid action, and the pointers are null or valid for the call.
    unsafe {
        let mut old = mem::zeroed();
        let result = exports::real_sigaction(number, new.map_or(ptr::null(), ptr::from_ref), &mut old);
        (result == 0).then_some(old)
    }
}

/// Stores the program's action for our signal, and gives the kernel our handler in its place.
fn exchange_ours(new: Option<sigaction>) -> Option<sigaction> {
    let mut old = in_kernel(SIGNAL, None)?;
    old.sa_sigaction = HANDLER.load(SeqCst);
    old.sa_flags = FLAGS.load(SeqCst);
    SignalSet(MASK.load(SeqCst)).write(&mut old.sa_mask);
    let Some(mut new) = new else { return Some(old) };

    let mask = SignalSet::read(&new.sa_mask);
    let has_handler = is_function(new.sa_sigaction);
    if has_handler {
        senders::note_handler(new.sa_sigaction, mask);
    }
    FLAGS.store(new.sa_flags, SeqCst);
    MASK.store(mask.0, SeqCst);
    HANDLER.store(new.sa_sigaction, SeqCst);

    // A sample never interrupts a system call, so whether those are restarted is the program's choice.
    let restarts = if has_handler { new.sa_flags & SA_RESTART } else { SA_RESTART };
    new.sa_sigaction = handler::on_signal as *const () as usize;
    new.sa_flags = SA_SIGINFO | SA_ONSTACK | restarts;
    // While we are on another stack, a second signal would be put over the frame of the first.
    SignalSet::ASYNCHRONOUS.write(&mut new.sa_mask);
    in_kernel(SIGNAL, Some(&new))?;
    Some(old)
}

/// Sets the action for another signal, and hides from the old action what we have added to it.
fn exchange_other(number: c_int, mut new: Option<sigaction>) -> Option<sigaction> {
    let blocks_samples = new.as_mut().map(block_samples_if_needed);
    let mut old = in_kernel(number, new.as_ref())?;
    let bit = SignalSet::of(&[number]).0;
    let changed_before = match blocks_samples {
        Some(true) => CHANGED_ACTIONS.fetch_or(bit, SeqCst),
        Some(false) => CHANGED_ACTIONS.fetch_and(!bit, SeqCst),
        None => CHANGED_ACTIONS.load(SeqCst),
    };
    if changed_before & bit != 0 && old.sa_flags & SA_ONSTACK != 0 {
        SignalSet::read(&old.sa_mask).without(SAMPLE_SIGNAL_SET).write(&mut old.sa_mask);
    }
    Some(old)
}

/// A program's signal stack has room for its own handler, and need not have room for a sample on top of that.
fn must_block_samples(action: &sigaction) -> bool {
    is_function(action.sa_sigaction)
        && action.sa_flags & SA_ONSTACK != 0
        && !SignalSet::read(&action.sa_mask).includes(SAMPLE_SIGNAL_SET)
}

/// Changes `action` to block our signal while its handler runs, if it must. Returns whether `action` has changed.
fn block_samples_if_needed(action: &mut sigaction) -> bool {
    let is_needed = must_block_samples(action);
    if is_needed {
        SignalSet::read(&action.sa_mask).with(SAMPLE_SIGNAL_SET).write(&mut action.sa_mask);
    }
    is_needed
}
