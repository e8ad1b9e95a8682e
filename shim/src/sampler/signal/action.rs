//! The action that the program has set for the signal, and what its other handlers need of ours.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};
use std::{mem, ptr};

use jitperf_guest::{self as guest, SignalSet};
use jitperf_sampler::SIGNAL;
use libc::{SA_NODEFER, SA_ONSTACK, SA_RESETHAND, SA_RESTART, SA_SIGINFO, SIG_DFL, SIG_IGN, sigaction};

use super::{OURS, exports, handler, senders};

static IS_TAKEN_OVER: AtomicBool = AtomicBool::new(false);
static HANDLER: AtomicUsize = AtomicUsize::new(SIG_DFL);
static FLAGS: AtomicI32 = AtomicI32::new(0);
static MASK: AtomicU64 = AtomicU64::new(0);
/// The other signals to whose masks [`shield`] has added ours.
static SHIELDED: AtomicU64 = AtomicU64::new(0);

/// The program's handler.
pub(super) struct Handler {
    pub(super) address: usize,
    /// What is to be blocked while it runs.
    pub(super) mask: SignalSet,
}

#[inline]
pub(super) fn is_taken_over() -> bool {
    // The child of a `vfork` has actions and a mask of its own, and its parent's variables.
    IS_TAKEN_OVER.load(SeqCst) && !guest::is_vfork_child()
}

pub(super) fn take_over() -> Option<()> {
    exchange_ours(Some(in_kernel(SIGNAL, None)?))?;
    IS_TAKEN_OVER.store(true, SeqCst);
    for number in (1..=64).filter(|&number| SignalSet::BLOCKABLE.includes(SignalSet::of(&[number]))) {
        if let Some(action) =
            in_kernel(number, None).filter(|action| number != SIGNAL && needs_shield(action))
        {
            exchange_other(number, Some(action));
        }
    }
    Some(())
}

/// Does what `sigaction` would seem to do without us. `errno` tells of a failure.
pub(super) fn exchange(number: c_int, new: Option<sigaction>) -> Option<sigaction> {
    if number == SIGNAL { exchange_ours(new) } else { exchange_other(number, new) }
}

/// The handler for a signal of the program's that has arrived, unless the program ignores it.
pub(super) fn handler_to_call() -> Option<Handler> {
    let flags = FLAGS.load(SeqCst);
    let address =
        if flags & SA_RESETHAND != 0 { HANDLER.swap(SIG_DFL, SeqCst) } else { HANDLER.load(SeqCst) };
    let mut mask = SignalSet(MASK.load(SeqCst));
    if flags & SA_NODEFER == 0 {
        mask = mask.with(OURS);
    }
    is_function(address).then_some(Handler { address, mask })
}

fn is_function(handler: usize) -> bool {
    handler != SIG_DFL && handler != SIG_IGN
}

fn in_kernel(number: c_int, new: Option<&sigaction>) -> Option<sigaction> {
    // SAFETY: zeros are a valid action, and the pointers are null or valid for the call.
    unsafe {
        let mut old = mem::zeroed();
        (exports::libcs_sigaction(number, new.map_or(ptr::null(), ptr::from_ref), &mut old) == 0)
            .then_some(old)
    }
}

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

fn exchange_other(number: c_int, mut new: Option<sigaction>) -> Option<sigaction> {
    let is_shielded = new.as_mut().map(shield);
    let mut old = in_kernel(number, new.as_ref())?;
    let bit = SignalSet::of(&[number]).0;
    let shielded_before = match is_shielded {
        Some(true) => SHIELDED.fetch_or(bit, SeqCst),
        Some(false) => SHIELDED.fetch_and(!bit, SeqCst),
        None => SHIELDED.load(SeqCst),
    };
    if shielded_before & bit != 0 && old.sa_flags & SA_ONSTACK != 0 {
        SignalSet::read(&old.sa_mask).without(OURS).write(&mut old.sa_mask);
    }
    Some(old)
}

/// A program's signal stack has room for its own handler, and need not have room for a sample on top of that.
fn needs_shield(action: &sigaction) -> bool {
    is_function(action.sa_sigaction)
        && action.sa_flags & SA_ONSTACK != 0
        && !SignalSet::read(&action.sa_mask).includes(OURS)
}

/// Blocks our signal while the handler runs, if that is needed. Returns whether it is.
fn shield(action: &mut sigaction) -> bool {
    let is_needed = needs_shield(action);
    if is_needed {
        SignalSet::read(&action.sa_mask).with(OURS).write(&mut action.sa_mask);
    }
    is_needed
}
