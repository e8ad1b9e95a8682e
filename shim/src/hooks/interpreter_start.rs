//! Hears that an interpreter starts, also one that is embedded or loaded late.
//!
//! Each calls one of these functions before it runs any code, and little else calls them often. CPython and CRuby call
//! `pthread_condattr_init`, and PHP calls `tzset`.
#![allow(unsafe_code)]

use std::arch::naked_asm;
use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libc::pthread_condattr_t;

use crate::guard::as_guest;
use crate::sys::{LoadedLibrary, Next, cpu};
use crate::{runtimes, sampler};

// SAFETY: that is the function's type.
static CONDATTR_INIT: Next<unsafe extern "C" fn(*mut pthread_condattr_t) -> c_int> =
    unsafe { Next::new("pthread_condattr_init") };
// SAFETY: that is the function's type.
static TZSET: Next<unsafe extern "C" fn()> = unsafe { Next::new("tzset") };

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_condattr_init(attributes: *mut pthread_condattr_t) -> c_int {
    naked_asm!(cpu::jump_with_caller!(), sym condattr_init)
}

unsafe extern "C" fn condattr_init(attributes: *mut pthread_condattr_t, caller: usize) -> c_int {
    start_interpreter_at(caller);
    // SAFETY: the argument is the host's.
    unsafe { CONDATTR_INIT.get()(attributes) }
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn tzset() {
    naked_asm!(cpu::jump_with_caller!(), sym set_time_zone)
}

unsafe extern "C" fn set_time_zone(_no_argument: usize, caller: usize) {
    start_interpreter_at(caller);
    // SAFETY: the function takes no argument.
    unsafe { TZSET.get()() }
}

/// Starts the sampler if the address `caller` lies in an interpreter, and a recorder listens.
fn start_interpreter_at(caller: usize) {
    /// Spares a program without an interpreter a search at each call from the same place.
    static LAST_CALLER: AtomicUsize = AtomicUsize::new(0);
    if !sampler::has_its_interpreter() && LAST_CALLER.swap(caller, Relaxed) != caller {
        as_guest(|| {
            sampler::mailbox_address()?;
            runtimes::start_interpreter_in(&LoadedLibrary::at(caller)?)
        });
        sampler::unblock_signal();
    }
}
