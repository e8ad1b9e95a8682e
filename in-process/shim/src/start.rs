//! All that runs in a process without a JIT.
#![allow(unsafe_code)]

use crate::hooks::{c_api, gdb, perf_map};

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn construct() {
        c_api::observe();
        perf_map::find_libc();
        gdb::find_libc();
    }
    construct
};
