//! Reads a recording, and unwinds and rewrites its samples.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| jitperf_profile::fuzzing::perf_data(bytes));
