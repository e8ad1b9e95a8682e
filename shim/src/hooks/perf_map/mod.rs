//! Logs each line that the process writes to its own `perf-PID.map`.
//!
//! A line is logged before it is written, so that a kill leaves none that the dump lacks.

mod descriptors;
mod exports;
mod lines;
mod map;
mod stream;

pub(crate) use exports::find_libc;
