//! `pthread_mutex_unlock`, for the names of LLVM's ORC.
//!
//! ORC lists an object only after it has registered the table, and may never call another hook. But it holds a
//! mutex while it changes the list. So a thread whose table has found no object looks again at each of its next
//! few unlocks, and the names are logged before the code runs. Any other unlock pays a load and a branch.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use libc::pthread_mutex_t;

use super::lists;
use crate::guard::as_guest;
use crate::sys::Next;

/// At so many unlocks a thread looks at the lists again. That is ample for both of LLVM's linkers. Each look
/// costs a few system calls.
const LOOKS: u32 = 64;

/// A thread that waits for its object to be listed.
///
/// This is not a thread-local variable, since the first use of one may call a `malloc` that is unlocking.
struct Waiter {
    thread: AtomicUsize,
    looks_left: AtomicU32,
}

static WAITERS: [Waiter; 16] =
    [const { Waiter { thread: AtomicUsize::new(0), looks_left: AtomicU32::new(0) } }; 16];
/// A bit for each waiter that is in use.
static WAITING: AtomicU32 = AtomicU32::new(0);

// SAFETY: the type is that of libc's function.
static NEXT: Next<unsafe extern "C" fn(*mut pthread_mutex_t) -> c_int> =
    unsafe { Next::new("pthread_mutex_unlock") };

unsafe extern "C" {
    fn mtx_unlock(mutex: *mut pthread_mutex_t) -> c_int;
}

pub(crate) fn find_libc() {
    NEXT.get();
}

/// Makes this thread a waiter. If there are too many, one loses its place, and its object is found when the next table
/// is registered.
pub(super) fn look_again_soon() {
    static TURN: AtomicUsize = AtomicUsize::new(0);
    let index = own_index().unwrap_or_else(|| TURN.fetch_add(1, Relaxed) % WAITERS.len());
    WAITERS[index].thread.store(this_thread(), Relaxed);
    WAITERS[index].looks_left.store(LOOKS, Relaxed);
    WAITING.fetch_or(1 << index, Relaxed);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_mutex_unlock(mutex: *mut pthread_mutex_t) -> c_int {
    // SAFETY: the argument is the host's.
    unsafe {
        match NEXT.if_found() {
            Some(next) if WAITING.load(Relaxed) == 0 => next(mutex),
            _ => unlock_and_look(mutex),
        }
    }
}

#[cold]
#[inline(never)]
unsafe extern "C" fn unlock_and_look(mutex: *mut pthread_mutex_t) -> c_int {
    // SAFETY: the argument is the host's, and glibc's `mtx_t` is the same as its `pthread_mutex_t`.
    let result = unsafe {
        match NEXT.if_found() {
            Some(next) => next(mutex),
            // This library's constructor has not run yet. `dlsym` cannot be used, since it might call the `malloc`
            // whose mutex this is.
            None if mtx_unlock(mutex) == 0 => 0,
            None => libc::EPERM,
        }
    };
    look_if_waiting();
    result
}

fn look_if_waiting() {
    let Some(index) = own_index() else { return };
    let bit = 1 << index;
    if WAITING.load(Relaxed) & bit == 0 {
        return;
    }
    let Some(has_found) = as_guest(lists::log_new_objects) else { return };
    if has_found || WAITERS[index].looks_left.fetch_sub(1, Relaxed) <= 1 {
        WAITING.fetch_and(!bit, Relaxed);
    }
}

/// The index of this thread in `WAITERS`.
fn own_index() -> Option<usize> {
    let thread = this_thread();
    WAITERS.iter().position(|waiter| waiter.thread.load(Relaxed) == thread)
}

fn this_thread() -> usize {
    // SAFETY: the call takes no argument.
    unsafe { libc::pthread_self() as usize }
}
