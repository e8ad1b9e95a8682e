//! Keeps a fork from falling in the middle of a change. The child would inherit the unwinder's lock in the hands of a
//! thread that it does not have, or half of a list.
//!
//! Neither side waits for long. A host's own fork handler may want a lock that the changing thread holds.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::thread;
use std::time::{Duration, Instant};

use jitperf_guest::{NoCancel, SavedErrno};

const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// How many threads are in `fork`.
static FORKS: AtomicI32 = AtomicI32::new(0);
/// How many threads are making a change.
static CHANGES: AtomicI32 = AtomicI32::new(0);

/// Runs `change` while no thread forks.
pub(super) fn between_forks<T>(change: impl FnOnce() -> T) -> T {
    install_handlers();
    let mut began = None;
    let _counted = loop {
        let counted = CountedChange::new();
        if FORKS.load(SeqCst) <= 0 || has_waited_enough(&mut began) {
            break counted;
        }
        drop(counted);
        pause();
    };
    change()
}

struct CountedChange;

impl CountedChange {
    fn new() -> Self {
        CHANGES.fetch_add(1, SeqCst);
        Self
    }
}

impl Drop for CountedChange {
    fn drop(&mut self) {
        CHANGES.fetch_sub(1, SeqCst);
    }
}

fn install_handlers() {
    static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
    if !IS_INSTALLED.load(Relaxed) && !IS_INSTALLED.swap(true, Relaxed) {
        // SAFETY: the handlers are safe functions, and libc forgets them if this library is unloaded.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
    }
}

extern "C" fn before_fork() {
    let _errno = SavedErrno::new();
    FORKS.fetch_add(1, SeqCst);
    let mut began = None;
    while CHANGES.load(SeqCst) > 0 && !has_waited_enough(&mut began) {
        pause();
    }
}

extern "C" fn in_parent() {
    FORKS.fetch_sub(1, SeqCst);
}

extern "C" fn in_child() {
    FORKS.store(0, SeqCst);
    CHANGES.store(0, SeqCst);
}

fn has_waited_enough(began: &mut Option<Instant>) -> bool {
    began.get_or_insert_with(Instant::now).elapsed() > LONGEST_WAIT
}

fn pause() {
    let _no_cancel = NoCancel::new();
    thread::sleep(Duration::from_micros(20));
}
