//! Samples a program with perf_event_open.
