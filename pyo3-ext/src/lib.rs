//! The native half of the jitperf Python package.
