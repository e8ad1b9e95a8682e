//! Logs a JIT's code for Linux profilers, from inside its process.
