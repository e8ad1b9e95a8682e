//! Reads a perf map.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| jitperf_profile::fuzzing::perf_map(bytes));
