//! The agent in hosts that crash, fork, run out of room and close its descriptors.
//!
//! Odd names and dropped agents are in `agent/tests`; what needs a recording is in `stock_perf.rs`.

mod files;
mod host;
mod processes;

/// The ways of writing a dump, as environment variables.
const WRITERS: [(&str, &str); 3] =
    [("JITPERF_BACKEND", "mmap"), ("JITPERF_BACKEND", "writev"), ("JITPERF_THREAD", "1")];
