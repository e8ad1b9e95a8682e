//! The library's constructor, which is all that runs in a process without a JIT.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int};

use crate::hooks::{c_api, confinement, gdb, perf_map, unmap};
use crate::{runtimes, sampler};

/// The function is declared inside the static so that its symbol has the name by which `startup.ld` finds it.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, *const *const c_char) = {
    unsafe extern "C" fn construct(count: c_int, arguments: *const *const c_char) {
        c_api::observe();
        perf_map::find_libc();
        gdb::find_libc();
        confinement::find_libc();
        sampler::find_libc();
        unmap::find_libc();
        // SAFETY: glibc gives constructors the arguments of `main`.
        unsafe { runtimes::at_load(count, arguments) };
        sampler::timer::start_in_process();
        runtimes::before_main();
    }
    construct
};
