//! One module for each way to hear of code. The `exports` modules hold what the host calls.
//!
//! `frames` uses `gdb`. Both of them and `perf_map` use `nameless`, which is no hook.
//! `runtimes` uses `confinement`, and `python` uses `signal`.

pub(crate) mod c_api;
pub(crate) mod confinement;
mod frames;
pub(crate) mod gdb;
mod jvmti;
mod nameless;
pub(crate) mod perf_map;
pub(crate) mod python;
pub(crate) mod runtimes;
pub(crate) mod signal;
pub(crate) mod unmap;
