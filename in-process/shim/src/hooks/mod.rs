//! One module for each way to hear of code. The `exports` modules hold what the host calls.

mod c_api;
mod frames;
mod gdb;
mod jvmti;
mod perf_map;

/// All that runs in a process without a JIT.
pub(crate) fn at_start() {
    c_api::observe();
    perf_map::find_libc();
    gdb::find_libc();
}
