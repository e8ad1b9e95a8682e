//! One module for each way to hear of code. The `exports` modules hold what the host calls.

pub(crate) mod c_api;
mod frames;
mod gdb;
mod jvmti;
pub(crate) mod perf_map;
