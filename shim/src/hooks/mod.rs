//! The hooks that serve any runtime, with one module for each.
//!
//! `frames` uses `gdb`. Both of them and `perf_map` use `nameless`, which is not a hook itself.

pub(crate) mod c_api;
pub(crate) mod confinement;
mod frames;
pub(crate) mod gdb;
mod interpreter_start;
mod nameless;
pub(crate) mod perf_map;
pub(crate) mod unmap;
