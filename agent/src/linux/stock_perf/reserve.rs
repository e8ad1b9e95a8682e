//! Addresses for shadow maps. They are reserved, so that no real mapping ever lies there, and they lie below
//! the code, because perf finds a file's tables from its lowest map.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::platform::sys;

const MIB: u64 = 1 << 20;

/// A stretch of addresses that is reserved a chunk at a time, from the bottom up.
struct Zone {
    start: u64,
    size: u64,
    chunk: u64,
}

/// Above the 64 GiB in which VMs put their compressed heaps, and below where Linux puts anything unasked.
const HIGH: Zone = Zone { start: 0x11_0000_0000, size: 4096 * MIB, chunk: 16 * MIB };
/// For code that lies lower than that. Below a program that is not position-independent, 4 MiB are free.
const LOW: Zone = Zone { start: 0x2_0000, size: 256 * MIB, chunk: MIB / 8 };
/// Reserved addresses count against `RLIMIT_AS`, of which a zone takes at most one part in this many.
const SHARE_OF_LIMIT: u64 = 64;

/// What is left of the last chunk of a zone.
#[derive(Default)]
struct Cursor {
    next: AtomicU64,
    end: AtomicU64,
}

/// Never given back: a profiler may attach at any time.
#[derive(Default)]
pub(crate) struct Reserve {
    high: Cursor,
    low: Cursor,
}

impl Reserve {
    /// The start of `size` unused bytes below `code`. The caller holds the session's lock.
    #[inline]
    pub(super) fn take(&self, size: u64, code: u64) -> Option<u64> {
        let size = size.next_multiple_of(16);
        self.high.take(&HIGH, size, code).or_else(|| self.low.take(&LOW, size, code))
    }
}

impl Cursor {
    #[inline]
    fn take(&self, zone: &Zone, size: u64, code: u64) -> Option<u64> {
        let mut next = self.next.load(Relaxed).max(zone.start);
        if next + size > code.min(zone.start + zone.size) {
            return None;
        }
        if next + size > self.end.load(Relaxed) {
            next = self.grow(zone, size).filter(|next| next + size <= code)?;
        }
        self.next.store(next + size, Relaxed);
        Some(next)
    }

    #[cold]
    fn grow(&self, zone: &Zone, size: u64) -> Option<u64> {
        let mut limit = zone.start + zone.size.min(sys::address_space_limit() / SHARE_OF_LIMIT);
        // Above the program lies its heap, which must stay free to grow.
        if sys::program_start() > zone.start {
            limit = limit.min(sys::program_start());
        }
        let length = size.next_multiple_of(zone.chunk);
        let first = self.end.load(Relaxed).max(zone.start);
        let found = (first..=limit.saturating_sub(length))
            .step_by(zone.chunk as usize)
            .find(|&start| sys::reserve(start, length));
        match found {
            // In this order, a child that is forked in between sees an empty chunk.
            Some(start) => {
                self.next.store(start, Relaxed);
                self.end.store(start + length, std::sync::atomic::Ordering::Release);
            }
            None if length == zone.chunk => self.next.store(zone.start + zone.size, Relaxed),
            // Smaller functions may still fit.
            None => {}
        }
        found
    }
}
