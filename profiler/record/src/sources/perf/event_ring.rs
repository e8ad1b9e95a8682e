//! One ring, and the events that write to it.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::rc::Rc;

use perf_event_open_sys::bindings::PERF_RECORD_LOST;

use crate::sys::{Attributes, PerfEvent, Ring};

pub(super) struct EventRing {
    pub(super) cpu: u32,
    /// In bytes.
    pub(super) size: u64,
    ring: Ring,
    /// One event for each thread that was there at the start. The first event owns the ring.
    pub(super) events: Rc<[PerfEvent]>,
    /// How many events, from the first on, are known to have no thread left.
    ended_events: usize,
    /// The number of lost records that the kernel has reported in the ring.
    reported_lost: u64,
}

/// Why a ring could not be opened.
pub(super) enum RingFailure {
    /// The kernel refuses an event on this thread.
    Thread(u32, io::Error),
    /// The kernel refuses a ring of this size.
    Memory(io::Error),
}

impl EventRing {
    /// Opens an event on each thread, and one ring of `size` bytes for all of them. `None` if all threads have ended.
    pub(super) fn open(
        attributes: Attributes,
        cpu: u32,
        threads: &[u32],
        size: u64,
    ) -> Result<Option<Self>, RingFailure> {
        let mut ring = None;
        let mut events: Vec<PerfEvent> = Vec::new();
        for &thread in threads {
            let event = match PerfEvent::open(attributes, thread, cpu) {
                Ok(event) => event,
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => continue,
                Err(error) => return Err(RingFailure::Thread(thread, error)),
            };
            match events.first() {
                Some(owner) => event.write_to(owner).map_err(|error| RingFailure::Thread(thread, error))?,
                None => ring = Some(Ring::map(&event, size as usize).map_err(RingFailure::Memory)?),
            }
            events.push(event);
        }
        Ok(ring.map(|ring| Self {
            cpu,
            size,
            ring,
            events: events.into(),
            ended_events: 0,
            reported_lost: 0,
        }))
    }

    /// The descriptor to poll, unless all threads have ended. Any event that has a thread wakes us for the whole ring.
    pub(super) fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.events.get(self.ended_events).map(AsFd::as_fd)
    }

    /// Moves on to the next event, if the descriptor is this ring's. An event hangs up when its last thread ends.
    pub(super) fn descriptor_hung_up(&mut self, descriptor: RawFd) {
        if self.descriptor().is_some_and(|polled| polled.as_raw_fd() == descriptor) {
            self.ended_events += 1;
        }
    }

    pub(super) fn drain(&mut self, mut visit: impl FnMut(&[u8])) {
        self.ring.drain(|record| {
            if u32_at(record, 0) == PERF_RECORD_LOST {
                self.reported_lost += u64_at(record, 16);
            }
            visit(record);
        });
    }

    /// The kernel reports a loss only when a later record fits into the ring, so it never reports the last losses.
    pub(super) fn unreported_lost(&self) -> u64 {
        self.events.iter().filter_map(PerfEvent::lost).sum::<u64>().saturating_sub(self.reported_lost)
    }
}

pub(super) fn u32_at(record: &[u8], offset: usize) -> u32 {
    u32::from_ne_bytes(*record[offset..].first_chunk().expect("the kernel writes whole records"))
}

pub(super) fn u64_at(record: &[u8], offset: usize) -> u64 {
    u64::from_ne_bytes(*record[offset..].first_chunk().expect("the kernel writes whole records"))
}
