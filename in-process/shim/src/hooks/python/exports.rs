//! How we hear that CPython starts, and that the program wants our signal. All else is passed on.
#![allow(unsafe_code)]

use std::arch::naked_asm;
use std::ffi::c_int;

use jitperf_cpython::SIGNAL;
use libc::{pthread_condattr_t, sighandler_t};

use super::signal::{exchange, is_handled};
use crate::sys::{Next, cpu};

type Sigaction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;

// SAFETY: these are the types of the three functions.
pub(super) static SIGACTION: Next<Sigaction> = unsafe { Next::new("sigaction") };
// SAFETY: as above.
static SIGNAL_FUNCTION: Next<unsafe extern "C" fn(c_int, sighandler_t) -> sighandler_t> =
    unsafe { Next::new("signal") };
// SAFETY: as above.
static CONDATTR_INIT: Next<unsafe extern "C" fn(*mut pthread_condattr_t) -> c_int> =
    unsafe { Next::new("pthread_condattr_init") };

/// These two are called in signal handlers and after `vfork`, where the loader must not be.
pub(crate) fn find_libc() {
    SIGACTION.get();
    SIGNAL_FUNCTION.get();
}

/// Every CPython calls this before it runs any code, also one that is embedded or loaded late. Little else does.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_condattr_init(attributes: *mut pthread_condattr_t) -> c_int {
    naked_asm!(cpu::jump_with_caller!(), sym condattr_init)
}

unsafe extern "C" fn condattr_init(attributes: *mut pthread_condattr_t, caller: usize) -> c_int {
    super::start_if_python(caller);
    // SAFETY: the argument is the host's.
    unsafe { CONDATTR_INIT.get()(attributes) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    number: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the arguments are the host's. The two may point to one place.
    unsafe {
        if number != SIGNAL || !is_handled() {
            return SIGACTION.get()(number, new, old);
        }
        let Some(previous) = exchange(new.as_ref().copied()) else { return -1 };
        old.as_mut().into_iter().for_each(|old| *old = previous);
        0
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    if number != SIGNAL || handler == libc::SIG_ERR || !is_handled() {
        // SAFETY: the arguments are the host's.
        return unsafe { SIGNAL_FUNCTION.get()(number, handler) };
    }
    // SAFETY: zeros are a valid action.
    let action = libc::sigaction {
        sa_sigaction: handler,
        sa_flags: libc::SA_RESTART,
        ..unsafe { std::mem::zeroed() }
    };
    exchange(Some(action)).map_or(libc::SIG_ERR, |previous| previous.sa_sigaction)
}
