//! A process at one moment: `jitperf stacks`, and the symbols that `jitperf gdb` and `jitperf lldb` load.
//!
//! [`of_core`] and [`of_process`] each fill the engine's `StillProcess` with mappings and logs, and capture every thread.
//! `unwinding` makes a [`Snapshot`] of those, and `locks` and `tasks` add what waits for what. `text` and `json` write it.
#![forbid(unsafe_code)]

mod core;
mod cpu;
pub mod debugger;
mod json;
mod locks;
mod model;
mod running;
mod tasks;
mod text;
mod unwinding;

pub use self::core::of_core;
pub use self::model::Snapshot;
pub use self::running::of_process;
