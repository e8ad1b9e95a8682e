//! Pauses the inherited events while every thread has events of its own. A second timer would double the cost.

use jitperf_engine::SECOND;
use jitperf_perf_data::Event;

use crate::sources::perf::SampleEvents;
use crate::sources::tasks::{TaskEvent, Tasks};

/// During a pause, a new thread goes unsampled until we hear of it. So a program that has started a thread within
/// this time is not paused.
const QUIET_TIME: u64 = SECOND;

#[derive(Default)]
pub(super) struct Pause {
    /// After a loss, there may be threads that we do not know of.
    has_lost_records: bool,
    last_thread_start: u64,
    is_paused: bool,
}

impl Pause {
    pub(super) fn observe(&mut self, event: &TaskEvent<'_>) {
        match event.event {
            Event::Fork { .. } => self.last_thread_start = event.time,
            Event::Lost(_) => self.has_lost_records = true,
            _ => {}
        }
    }

    /// Pauses or resumes the inherited events, as the threads now require.
    pub(super) fn update(&mut self, now: u64, tasks: &Tasks, events: &SampleEvents) {
        let should_pause = events.can_be_paused()
            && !self.has_lost_records
            && now > self.last_thread_start + QUIET_TIME
            && tasks.is_every_thread_signalled();
        if should_pause && !self.is_paused {
            events.pause();
        } else if !should_pause && self.is_paused {
            events.resume();
        }
        self.is_paused = should_pause;
    }
}
