//! The page through which a profiler wakes a dormant agent.
//!
//! The agent makes a memfd of this name and maps it shared. A profiler opens it through `/proc/PID/fd`, which
//! takes no more rights than sampling does. Forked processes share the page, so each request names its process.
//!
//! Releases of both sides meet here, so a change needs a new name. Numbers are little-endian.

/// The memfd's name.
pub const NAME: &str = "jitperf-doorbell-1";
/// The size of the page.
pub const SIZE: usize = 4096;

/// A byte: [`RINGING`] or [`QUIET`]. A profiler rings, and only agents make it quiet again. So no agent passes
/// over a function before it has had the chance to mark the gap in its dump.
pub const BELL_AT: usize = 0;
/// It is 0 because `jitperf.h` reads that as "perhaps logging".
pub const RINGING: u8 = 0;
/// No profiler has asked for logging.
pub const QUIET: u8 = 1;

/// A `u32` that whoever has changed a request then changes too.
pub const EDITION_AT: usize = 4;
/// A `u32` for the agents: how many of them are awake.
pub const AWAKE_AT: usize = 8;

/// The size of one profiler's request, whose fields are at the offsets below.
pub const REQUEST_SIZE: usize = 24;
/// A `u64` that differs from request to request, or 0 for a free place. It is written last.
pub const TICKET: usize = 0;
/// A `u64`: when the request was made, in clock ticks since boot. Children that are younger are wanted too.
pub const SINCE: usize = 8;
/// A `u32`: the process, as it sees itself.
pub const PID: usize = 16;
/// A `u32` of the flags below.
pub const FLAGS: usize = 20;

/// The request lasts only while its first byte has an open file description lock, which a killed profiler loses.
pub const LOCKED: u32 = 1;
/// The profiler needs the records for stock perf.
pub const STOCK_PERF: u32 = 2;
/// The profiler reads the dump as it grows, and needs no record of dead code.
pub const COMPACT: u32 = 4;

/// Where each request lies.
pub fn requests() -> impl Iterator<Item = usize> {
    (64..=SIZE - REQUEST_SIZE).step_by(REQUEST_SIZE)
}
