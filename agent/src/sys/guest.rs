//! Leaves the calling thread as it was found: its `errno`, its cancellation state and its signals.

use std::cell::Cell;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

use super::{Process, is_vfork_child, process, retry, thread_id};
use crate::Error;

/// Puts `errno` back when dropped. For jitperf's own crates; no part of the stable interface.
#[derive(Debug)]
pub struct SavedErrno(*mut c_int, c_int);

impl SavedErrno {
    /// Notes this thread's `errno`.
    #[inline]
    #[allow(clippy::new_without_default, reason = "it is a guard")]
    pub fn new() -> Self {
        // SAFETY: libc gives each thread a valid place.
        unsafe {
            let place = libc::__errno_location();
            Self(place, *place)
        }
    }
}

impl Drop for SavedErrno {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the raw pointer keeps this value on the thread whose place it is.
        unsafe { *self.0 = self.1 };
    }
}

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
    #[inline]
    pub(crate) fn begin() -> Result<Self, Error> {
        let errno = SavedErrno::new();
        CALLER.with(|caller| {
            if caller.inside.replace(true) {
                return Err(Error::Reentered);
            }
            // A signal handler must see the flag before the lock is taken.
            compiler_fence(SeqCst);
            let mut visit = Self { process: process(), thread: 0, caller, _errno: errno };
            visit.thread = match caller.known.get() {
                Some((process, thread)) if process == visit.process => thread,
                // It runs on its parent's memory, and would leave its own ids there.
                _ if is_vfork_child() => return Err(Error::Reentered),
                _ => {
                    let thread = thread_id();
                    caller.known.set(Some((visit.process, thread)));
                    thread
                }
            };
            Ok(visit)
        })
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

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
}

/// While it lives, `pthread_cancel` waits. Cancelled in a system call, a thread would take the lock with it.
pub(crate) struct NoCancel(c_int);

impl NoCancel {
    pub(crate) fn new() -> Self {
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
pub(crate) struct BlockedSignals(libc::sigset_t);

impl BlockedSignals {
    pub(crate) fn new() -> Self {
        let (mut all, mut old) = (MaybeUninit::zeroed(), MaybeUninit::zeroed());
        // SAFETY: zeros are a valid set, and the pointers are valid for the calls.
        unsafe {
            libc::sigfillset(all.as_mut_ptr());
            // A sandbox may answer a system call from its handler for this one. Blocked, it would kill.
            libc::sigdelset(all.as_mut_ptr(), libc::SIGSYS);
            libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), old.as_mut_ptr());
            Self(old.assume_init())
        }
    }

    /// Forgets a signal that this thread has just brought on itself.
    fn discard(&self, signal: c_int) {
        let mut set = MaybeUninit::zeroed();
        // SAFETY: zeros are an empty set and no time, and the pointers are valid for the calls.
        unsafe {
            libc::sigaddset(set.as_mut_ptr(), signal);
            libc::sigtimedwait(set.as_ptr(), ptr::null_mut(), &std::mem::zeroed());
        }
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: the pointer is valid for the call.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}

/// Prints to standard error, unless that would wait. A closed pipe or a full file there raises no signal.
pub(crate) fn warn(text: &str) {
    let _no_cancel = NoCancel::new();
    let blocked = BlockedSignals::new();
    let mut stream = libc::pollfd { fd: libc::STDERR_FILENO, events: libc::POLLOUT, revents: 0 };
    // SAFETY: the pointer is valid for the call.
    if unsafe { libc::poll(&mut stream, 1, 0) } == 0 {
        return;
    }
    // SAFETY: the pointer is valid for that many bytes.
    let written = retry(|| unsafe { libc::write(stream.fd, text.as_ptr().cast(), text.len()) });
    match written.map_err(|error| error.raw_os_error()) {
        Err(Some(libc::EPIPE)) => blocked.discard(libc::SIGPIPE),
        Err(Some(libc::EFBIG)) => blocked.discard(libc::SIGXFSZ),
        _ => {}
    }
}
