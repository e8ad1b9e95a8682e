//! Notices a call that interrupts another on the same thread.

use std::cell::Cell;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

use jitperf_guest::{Process, SavedErrno, is_vfork_child, process, thread_id};

use crate::Error;

/// It has no destructor, so it can be used at any point of a thread's life.
struct Caller {
    inside: Cell<bool>,
    /// The thread's id, and the process in which that was true.
    known: Cell<Option<(Process, u32)>>,
}

thread_local! {
    static CALLER: Caller = const { Caller { inside: Cell::new(false), known: Cell::new(None) } };
}

/// A thread's stay inside the agent. A second one on the same thread would wait for its own lock.
pub(crate) struct Visit {
    pub(crate) process: Process,
    pub(crate) thread: u32,
    caller: *const Caller,
    _errno: SavedErrno,
}

impl Visit {
    #[inline(always)]
    pub(crate) fn begin() -> Result<Self, Error> {
        let errno = SavedErrno::new();
        // SAFETY: the variable lasts as long as the thread, and the reference stays on it.
        let caller = unsafe { &*CALLER.with(std::ptr::from_ref) };
        if caller.inside.replace(true) {
            return Err(Error::Reentered);
        }
        // A signal handler must see the flag before the lock is taken.
        compiler_fence(SeqCst);
        let mut visit = Self { process: process(), thread: 0, caller, _errno: errno };
        visit.thread = match caller.known.get() {
            Some((process, thread)) if process == visit.process => thread,
            _ => caller.learn_thread(visit.process).ok_or(Error::Reentered)?,
        };
        Ok(visit)
    }
}

impl Caller {
    /// A child of `vfork` runs on its parent's memory, and would leave its own ids there.
    #[cold]
    fn learn_thread(&self, process: Process) -> Option<u32> {
        let thread = (!is_vfork_child()).then(thread_id)?;
        self.known.set(Some((process, thread)));
        Some(thread)
    }
}

impl Drop for Visit {
    #[inline]
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        // SAFETY: the raw pointer keeps this value on the thread whose variable it is.
        unsafe { &*self.caller }.inside.set(false);
    }
}
