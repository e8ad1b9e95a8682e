//! The jitperf command.
