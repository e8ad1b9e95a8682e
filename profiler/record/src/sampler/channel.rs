//! One ring, and the events that write to it.

use std::io;

use perf_event_open_sys::bindings::PERF_RECORD_LOST;

use crate::sys::{PerfEvent, Record, Ring};

pub(super) struct Channel {
    pub(super) cpu: u32,
    pub(super) size: usize,
    ring: Ring,
    /// The first owns the ring.
    pub(super) events: Vec<PerfEvent>,
    /// How many events, from the first on, are known to have no thread left.
    ended: usize,
    /// The losses that records in the ring have told of.
    reported_lost: u64,
}

impl Channel {
    pub(super) fn new(owner: PerfEvent, cpu: u32, size: usize) -> io::Result<Self> {
        Ok(Self {
            cpu,
            size,
            ring: Ring::map(&owner, size)?,
            events: vec![owner],
            ended: 0,
            reported_lost: 0,
        })
    }

    pub(super) fn add(&mut self, event: PerfEvent) -> io::Result<()> {
        event.write_to(&self.events[0])?;
        self.events.push(event);
        Ok(())
    }

    /// The event to wait on. Any that still has a thread wakes us for the whole ring.
    pub(super) fn watched(&self) -> Option<&PerfEvent> {
        self.events.get(self.ended)
    }

    pub(super) fn watch_next(&mut self) {
        self.ended += 1;
    }

    pub(super) fn drain(&mut self, mut visit: impl FnMut(Record)) {
        self.ring.drain(|record| {
            if record.u32(0) == PERF_RECORD_LOST {
                self.reported_lost += record.u64(16);
            }
            visit(record);
        });
    }

    /// The kernel tells of a loss only when the next record fits, so it never tells of the last ones.
    pub(super) fn unreported_lost(&self) -> u64 {
        self.events.iter().filter_map(PerfEvent::lost).sum::<u64>().saturating_sub(self.reported_lost)
    }
}
