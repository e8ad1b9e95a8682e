//! A stall of an event loop, and how a recording keeps one.
//!
//! It is kept as a mapping of data whose path has the figures. Every viewer passes over such a mapping, while some refuse a
//! kind of record that they do not know.

use std::ops::Range;

use crate::{FileIdentity, Mmap, Record, Schema};

const PREFIX: &str = "[jitperf stall] ";
/// No process can map this address, and no sample is at it.
const RANGE: Range<u64> = 0xffd..0xffe;

/// A time in which one callback or one turn held a thread's event loop. All times are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stall {
    pub pid: u32,
    pub tid: u32,
    pub start: u64,
    pub length: u64,
    /// The parts of the length in which the thread was blocked, and in which it had no CPU. It ran for the rest.
    pub blocked: u64,
    pub preempted: u64,
}

impl Stall {
    /// Shorter stalls are not recorded.
    pub const SHORTEST: u64 = 20_000_000;

    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.length)
    }

    pub fn running(&self) -> u64 {
        self.length.saturating_sub(self.blocked).saturating_sub(self.preempted)
    }

    pub(crate) fn in_mapping(mmap: &Mmap<'_>) -> Option<Self> {
        let text = mmap.path.strip_prefix(PREFIX.as_bytes()).filter(|_| mmap.range == RANGE)?;
        let mut numbers = str::from_utf8(text).ok()?.split(' ');
        let mut next = || numbers.next()?.parse::<u64>().ok();
        let tid = next()?.try_into().ok()?;
        Some(Self {
            pid: mmap.pid,
            tid,
            start: next()?,
            length: next()?,
            blocked: next()?,
            preempted: next()?,
        })
    }
}

impl Schema {
    /// The record of a stall. `time` is when the record is written.
    pub fn stall(&self, stall: &Stall, time: u64) -> Record {
        let Stall { pid, tid, start, length, blocked, preempted } = *stall;
        let path = format!("{PREFIX}{tid} {start} {length} {blocked} {preempted}");
        let mmap = Mmap {
            pid,
            range: RANGE,
            file_offset: 0,
            executable: false,
            path: path.as_bytes(),
            identity: FileIdentity::Unknown,
        };
        self.mmap(&mmap, time)
    }
}
