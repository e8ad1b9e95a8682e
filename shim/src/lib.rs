//! `libjitperf_preload.so` logs the code of unmodified runtimes.
//!
//! Each module in `hooks` hears of code in its own way, and hands it to `sighting`, which logs it once through
//! the process's agent. The library has no Rust interface.

mod guard;
mod hooks;
mod seen;
mod settings;
mod sighting;
mod start;
mod sys;
