//! `libjitperf_preload.so` logs the code of unmodified runtimes. The library has no Rust interface.
//!
//! | Module | Its job |
//! | --- | --- |
//! | `start` | The constructor |
//! | `hooks` | Hears of code in the ways that many runtimes share, such as a perf map |
//! | `runtimes` | All that is known of particular runtimes, with one module for each |
//! | `sampler` | Samples threads with timers, and has a walker read an interpreter's frames at each sample |
//! | `sighting`, `seen` | Log each piece of code once, through the process's agent |
//! | `guard`, `settings`, `sys` | What all of the above need in a process that does not know of them |
//!
//! The *host* is the program into which the library is loaded. A module named `exports` holds what the host calls.

mod guard;
mod hooks;
mod runtimes;
mod sampler;
mod seen;
mod settings;
mod sighting;
mod start;
mod sys;
