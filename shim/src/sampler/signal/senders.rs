//! Keeps a signal that the program sends to one of its threads from being lost in a sample.
//!
//! A thread has room for one pending signal of a number, so the kernel drops the program's if ours is there first. A
//! signal to the whole process waits elsewhere, and is safe.
//!
//! Where we see the sending, it is announced, and the first signal to arrive stands for it. Where we do not, every
//! sample may have been the program's signal too, and is passed on.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

use jitperf_guest::{self as guest, SignalSet, keeping_errno};

use crate::sys;

const PLACES: usize = 256;

/// Some threads, by their ids. A thread loses its place to another with the same low bits, and then its signal only
/// counts as unseen.
struct Threads([AtomicU32; PLACES]);

/// A signal has been sent to each of these, and has not been passed on.
static ANNOUNCED: Threads = Threads::new();
/// A sample has stood for the signal to each of these, which may still come.
static ANTICIPATED: Threads = Threads::new();
static ARE_UNSEEN: AtomicBool = AtomicBool::new(false);

impl Threads {
    const fn new() -> Self {
        Self([const { AtomicU32::new(0) }; PLACES])
    }

    fn insert(&self, thread: u32) {
        self.0[thread as usize % PLACES].store(thread, SeqCst);
    }

    /// Returns whether the thread was among them.
    fn remove(&self, thread: u32) -> bool {
        self.0[thread as usize % PLACES].compare_exchange(thread, 0, SeqCst, SeqCst).is_ok()
    }
}

/// To be called just before the signal is sent to a thread.
pub(super) fn announce(thread: u32) {
    ANNOUNCED.insert(thread);
}

/// This thread has taken the signal without a handler.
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
    ARE_UNSEEN.store(true, SeqCst);
    true
}

/// Whether the program is known to send the signal past libc's functions for that.
pub(super) fn are_unseen() -> bool {
    ARE_UNSEEN.load(SeqCst)
}

/// Go preempts its threads with raw system calls, and never sends a second signal before the first has arrived. So not
/// even the first may be lost.
pub(super) fn note_handler(handler: usize, mask: SignalSet) {
    // Go's handler blocks everything. For other handlers the loader is not asked, which is unsafe in places.
    if mask.includes(SignalSet::BLOCKABLE) && keeping_errno(|| sys::lies_in_go_code(handler)) {
        ARE_UNSEEN.store(true, SeqCst);
    }
}
