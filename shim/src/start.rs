//! All that runs in a process without a JIT.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int};

use crate::hooks::{c_api, confinement, gdb, perf_map, python, runtimes, signal, unmap};

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, *const *const c_char) = {
    unsafe extern "C" fn construct(count: c_int, arguments: *const *const c_char) {
        c_api::observe();
        perf_map::find_libc();
        gdb::find_libc();
        confinement::find_libc();
        signal::find_libc();
        unmap::find_libc();
        python::prepare_if_linked();
        // SAFETY: glibc gives constructors the arguments of `main`.
        unsafe { runtimes::switch_on(count, arguments) };
    }
    construct
};
