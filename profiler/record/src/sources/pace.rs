//! Spaces out work whose cost grows with the number of processes or threads.

use crate::clock;

/// The work takes at most one part in so many of the time.
const INVERSE_SHARE: u64 = 50;

pub(super) struct Pace {
    /// In nanoseconds.
    shortest_interval: u64,
    due: u64,
}

impl Pace {
    pub(super) fn new(shortest_interval: u64) -> Self {
        Self { shortest_interval, due: 0 }
    }

    pub(super) fn is_due(&self, now: u64) -> bool {
        now >= self.due
    }

    /// Call this after the work, with the time of its start.
    pub(super) fn note_done(&mut self, start: u64) {
        /// Work that was preempted seems dearer than it is, so one pause is never longer than this many intervals.
        const LONGEST_PAUSE: u64 = 20;
        let affordable = clock::now().saturating_sub(start) * INVERSE_SHARE;
        self.due = start + affordable.clamp(self.shortest_interval, self.shortest_interval * LONGEST_PAUSE);
    }
}
