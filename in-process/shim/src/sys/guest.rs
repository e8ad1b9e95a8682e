//! Leaves the calling thread as it was found.

use std::cell::Cell;
use std::ffi::c_int;
use std::panic::{self, AssertUnwindSafe};
use std::{mem, ptr};

unsafe extern "C-unwind" {
    fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
}

thread_local! {
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Runs a hook's work so that the host cannot tell: `errno` is kept, signals and cancellation wait, and a
/// panic goes no further. Gives nothing if this thread is at such work already.
pub(crate) fn as_guest<T>(work: impl FnOnce() -> T) -> Option<T> {
    undisturbed(|| {
        if INSIDE.replace(true) {
            return None;
        }
        let result = panic::catch_unwind(AssertUnwindSafe(work));
        INSIDE.set(false);
        result.ok()
    })
}

/// No guard object does this: when cancellation is enabled again it may act, and then no frame of a hook may
/// have anything to drop.
fn undisturbed<T>(work: impl FnOnce() -> T) -> T {
    const CANCEL_DISABLE: c_int = 1;
    // Hosts handle some of these as a matter of course. Blocked, they would kill.
    const FAULTS: [c_int; 6] =
        [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];
    // SAFETY: zeros are a valid set, and the pointers are valid for the calls.
    keeping_errno(|| unsafe {
        let (mut cancel, mut blocked, mut mask) = (0, mem::zeroed(), mem::zeroed());
        pthread_setcancelstate(CANCEL_DISABLE, &mut cancel);
        libc::sigfillset(&mut blocked);
        for fault in FAULTS {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut mask);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
        pthread_setcancelstate(cancel, &mut 0);
        result
    })
}

pub(crate) fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: libc gives each thread a valid place.
    unsafe {
        let errno = libc::__errno_location();
        let saved = *errno;
        let result = work();
        *errno = saved;
        result
    }
}

/// Prints to standard error. A closed pipe there raises no signal.
pub(crate) fn print(text: &str) {
    // SAFETY: zeros are an empty set and no time, and the pointers are valid for the calls.
    undisturbed(|| unsafe {
        if libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) < 0
            && *libc::__errno_location() == libc::EPIPE
        {
            let mut raised = mem::zeroed();
            libc::sigaddset(&mut raised, libc::SIGPIPE);
            libc::sigtimedwait(&raised, ptr::null_mut(), &mem::zeroed());
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_caught_and_the_next_hook_runs() {
        assert_eq!(as_guest(|| -> u8 { panic!("on purpose") }), None);
        assert_eq!(as_guest(|| as_guest(|| 1)), Some(None));
    }
}
