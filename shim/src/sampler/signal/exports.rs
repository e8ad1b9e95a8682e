//! The functions of libc by which a program could notice our signal.
//!
//! Until our handler is installed, each hook only passes its call on.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::mem;

use jitperf_guest as guest;
use jitperf_sampler::SIGNAL;
use libc::{pid_t, pthread_t, sighandler_t, siginfo_t, sigset_t, stack_t};

use super::mask::{wait_for_signal, wait_with_mask};
use super::thread::{self, StartRoutine, ThreadSignalState};
use super::{action, mask, senders};
use crate::sys::hooks;

/// A pointer that the hook passes on without reading it.
type Opaque = *mut c_void;
type Set = *const sigset_t;

hooks! {
    [sigaction] (number: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int = |next| {
        if !action::is_taken_over() {
            return next(number, new, old);
        }
        let Some(previous) = action::exchange(number, new.as_ref().copied()) else { return -1 };
        if let Some(old) = old.as_mut() {
            *old = previous;
        }
        0
    };
    [signal] (number: c_int, handler: sighandler_t) -> sighandler_t =
        |next| set_handler(number, handler, libc::SA_RESTART).unwrap_or_else(|| next(number, handler));
    // A program that is compiled as strict ISO C calls this for `signal`.
    [__sysv_signal] (number: c_int, handler: sighandler_t) -> sighandler_t = |next| {
        set_handler(number, handler, libc::SA_RESETHAND | libc::SA_NODEFER).unwrap_or_else(|| next(number, handler))
    };

    [pthread_create] (id: *mut pthread_t, attributes: Opaque, routine: StartRoutine, argument: Opaque) -> c_int = |next| {
        crate::sampler::timer::start_in_process();
        let create = |routine, argument| next(id, attributes, routine, argument);
        thread::start(attributes.cast::<libc::pthread_attr_t>().as_ref(), routine, argument, create)
    };
    [sigaltstack] (new: *const stack_t, old: *mut stack_t) -> c_int = |next| {
        let thread = ThreadSignalState::current().filter(|_| !guest::is_vfork_child());
        let Some(thread) = thread else { return next(new, old) };
        match thread.exchange_stack(new.as_ref().copied()) {
            Ok(previous) => {
                if let Some(old) = old.as_mut() {
                    *old = previous;
                }
                0
            }
            Err(errno) => {
                *libc::__errno_location() = errno;
                -1
            }
        }
    };

    [sigprocmask pthread_sigmask] (how: c_int, set: Set, old: *mut sigset_t) -> c_int =
        |next| mask::exchange(how, set, old, |set| next(how, set, old));
    [sigsuspend] (set: Set) -> c_int = |next| wait_with_mask(set, |set| next(set));
    [pselect] (count: c_int, read: Opaque, write: Opaque, except: Opaque, timeout: Opaque, set: Set) -> c_int =
        |next| wait_with_mask(set, |set| next(count, read, write, except, timeout, set));
    [ppoll] (files: Opaque, count: usize, timeout: Opaque, set: Set) -> c_int =
        |next| wait_with_mask(set, |set| next(files, count, timeout, set));
    [__ppoll_chk] (files: Opaque, count: usize, timeout: Opaque, set: Set, size: usize) -> c_int =
        |next| wait_with_mask(set, |set| next(files, count, timeout, set, size));
    // The timeout is a number for `epoll_pwait` and a pointer for `epoll_pwait2`. Either arrives in a word.
    [epoll_pwait epoll_pwait2] (epoll: c_int, events: Opaque, count: c_int, timeout: usize, set: Set) -> c_int =
        |next| wait_with_mask(set, |set| next(epoll, events, count, timeout, set));
    [sigwait] (set: Set, taken: *mut c_int) -> c_int = |next| {
        let hand_over = |_| {
            *taken = SIGNAL;
            0
        };
        wait_for_signal(set, || next(set, taken), |error| error == 0 && *taken == SIGNAL, hand_over)
    };
    [sigwaitinfo] (set: Set, info: *mut siginfo_t) -> c_int =
        |next| wait_for_signal(set, || next(set, info), |taken| taken == SIGNAL, |ours| fill_in(info, ours));
    [sigtimedwait] (set: Set, info: *mut siginfo_t, timeout: Opaque) -> c_int =
        |next| wait_for_signal(set, || next(set, info, timeout), |taken| taken == SIGNAL, |ours| fill_in(info, ours));

    [raise] (number: c_int) -> c_int = |next| {
        announce(number, || Some(guest::thread_id()));
        next(number)
    };
    [pthread_kill] (thread: pthread_t, number: c_int) -> c_int = |next| {
        announce(number, || guest::thread_id_of(thread));
        next(thread, number)
    };
    [tgkill] (process: pid_t, thread: pid_t, number: c_int) -> c_int = |next| {
        announce(number, || (process == libc::getpid()).then_some(thread as u32));
        next(process, thread, number)
    };
}

/// Calls libc's `sigaction`, past our hook.
pub(super) unsafe fn real_sigaction(
    number: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the caller's promise, which is that of `sigaction`.
    unsafe { sigaction::next()(number, new, old) }
}

/// Calls libc's `sigaltstack`, past our hook.
pub(super) unsafe fn real_sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int {
    // SAFETY: the caller's promise, which is that of `sigaltstack`.
    unsafe { sigaltstack::next()(new, old) }
}

/// Answers a call of `signal` with the earlier handler. Returns `None` if the call is for libc to answer.
fn set_handler(number: c_int, handler: sighandler_t, flags: c_int) -> Option<sighandler_t> {
    if number != SIGNAL || handler == libc::SIG_ERR || !action::is_taken_over() {
        return None;
    }
    // SAFETY: zeros are a valid action.
    let new = libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..unsafe { mem::zeroed() } };
    Some(action::exchange(number, Some(new)).map_or(libc::SIG_ERR, |previous| previous.sa_sigaction))
}

/// Notes that the program is about to send a signal to the thread that `receiver` gives, if it is our signal.
#[inline]
fn announce(number: c_int, receiver: impl FnOnce() -> Option<u32>) {
    if number == SIGNAL
        && action::is_taken_over()
        && let Some(thread) = receiver()
    {
        senders::announce(thread);
    }
}

/// Ends `sigwaitinfo` with a signal that we have taken for it. `room` must be null or valid.
unsafe fn fill_in(room: *mut siginfo_t, mut info: siginfo_t) -> c_int {
    // glibc does the same, since `raise` uses `tgkill`.
    if info.si_code == libc::SI_TKILL {
        info.si_code = libc::SI_USER;
    }
    // SAFETY: the caller's promise.
    if let Some(room) = unsafe { room.as_mut() } {
        *room = info;
    }
    SIGNAL
}
