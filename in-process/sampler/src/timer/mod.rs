//! Samples that need no `perf_event_open`: each thread has a POSIX timer on its own CPU clock, which sends it
//! [`SIGNAL`](crate::SIGNAL).
//!
//! The clock is the one that the kernel's tick advances, by a whole tick for the thread that it finds running. A timer
//! whose first expiry is at a random point of its interval is therefore fair to a thread of any length.
//!
//! The preload library makes the timers and handles their signals. For a process without it, the recorder's tracer
//! does both. Either sends [`Tick`]s and [`Notice`]s.

mod confinement;
mod messages;
mod settings;

pub use confinement::Confinement;
pub use messages::{News, Notice, Tick, send_mappings};
pub use settings::{Clock, Coverage, SETTINGS_VARIABLE, TimerSettings};

/// The `si_value` by which a signal of our timers is told from a signal of the program's timers.
pub const SIGNAL_VALUE: usize = 0x6a69_7470;
