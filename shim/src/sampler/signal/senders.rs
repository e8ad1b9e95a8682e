//! Keeps a signal that the program sends to one of its threads from being lost in a sample.
//!
//! A thread has room for one pending signal of a number, so the kernel drops the program's if ours is there first. A
//! signal to the whole process waits elsewhere, and is safe.
//!
//! If a hook sees the program send the signal, the hook announces it, and the first signal to arrive is passed on for
//! it. If the program sends signals past our hooks, any sample may hide such a signal, so every sample is passed on.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

use jitperf_guest::{self as guest, SignalSet, keeping_errno};

use crate::sys;

const SLOTS: usize = 256;

/// A set of thread ids without a lock. A thread loses its slot to another with the same low bits, and then its signal
/// counts as sent past our hooks.
struct ThreadSet([AtomicU32; SLOTS]);

/// The threads to which the program has sent a signal that has not been passed on yet.
static ANNOUNCED: ThreadSet = ThreadSet::new();
/// The threads in which a sample has been passed on for an announced signal. The signal itself may still arrive.
static ANTICIPATED: ThreadSet = ThreadSet::new();
/// Whether the program sends the signal past our hooks.
static ARE_UNSEEN: AtomicBool = AtomicBool::new(false);

impl ThreadSet {
    const fn new() -> Self {
        Self([const { AtomicU32::new(0) }; SLOTS])
    }

    fn insert(&self, thread: u32) {
        self.0[thread as usize % SLOTS].store(thread, SeqCst);
    }

    /// Returns whether the thread was in the set.
    fn remove(&self, thread: u32) -> bool {
        self.0[thread as usize % SLOTS].compare_exchange(thread, 0, SeqCst, SeqCst).is_ok()
    }
}

/// Notes that the signal is about to be sent to a thread.
pub(super) fn announce(thread: u32) {
    ANNOUNCED.insert(thread);
}

/// Notes that this thread has taken the signal without a handler, as by `sigwait`.
pub(super) fn forget_announced() {
    ANNOUNCED.remove(guest::thread_id());
}

/// Whether a sample that this thread has just got is to be passed on as an announced signal.
pub(super) fn sample_stands_for_a_signal() -> bool {
    let thread = guest::thread_id();
    let was_announced = ANNOUNCED.remove(thread);
    if was_announced {
        ANTICIPATED.insert(thread);
    }
    was_announced
}

/// Whether a signal that the program has sent to this thread has not been passed on already.
pub(super) fn signal_is_new() -> bool {
    let thread = guest::thread_id();
    if ANNOUNCED.remove(thread) || are_unseen() {
        return true;
    }
    if ANTICIPATED.remove(thread) {
        return false;
    }
    // No hook has announced this signal.
    ARE_UNSEEN.store(true, SeqCst);
    true
}

/// Whether the program is known to send the signal past libc's functions for that.
pub(super) fn are_unseen() -> bool {
    ARE_UNSEEN.load(SeqCst)
}

/// Examines a handler that the program sets, to find Go's before Go has sent a signal.
///
/// Go preempts its threads with raw system calls, and never sends a second signal before the first has arrived. So not
/// even the first may be lost.
pub(super) fn note_handler(handler: usize, mask: SignalSet) {
    // Go's handler blocks everything. The loader is not asked about other handlers, since it is not safe to call
    // wherever `sigaction` is.
    if mask.includes(SignalSet::BLOCKABLE) && keeping_errno(|| sys::lies_in_go_code(handler)) {
        ARE_UNSEEN.store(true, SeqCst);
    }
}
