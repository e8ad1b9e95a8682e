//! Pauses the inherited events while every thread has events or a timer of its own. A second event would double the cost.

use jitperf_engine::SECOND;
use jitperf_perf_data::Event;

use crate::sources::SharedState;
use crate::sources::perf::SampleEvents;
use crate::sources::tasks::TaskEvent;

/// During a pause, a new thread goes unsampled until we hear of it. So a pause begins only some time after the last start
/// of a thread. That time grows by this much with each start, up to the longest.
const QUIET_TIME_FOR_A_START: u64 = SECOND / 20;
const LONGEST_QUIET_TIME: u64 = SECOND;

#[derive(Default)]
pub(super) struct Pause {
    /// After a loss, there may be threads that we do not know of.
    has_lost_records: bool,
    last_thread_start: u64,
    quiet_time: u64,
    is_paused: bool,
}

impl Pause {
    pub(super) fn observe(&mut self, event: &TaskEvent<'_>) {
        match event.event {
            Event::Fork { .. } => {
                self.last_thread_start = event.time;
                self.quiet_time = (self.quiet_time + QUIET_TIME_FOR_A_START).min(LONGEST_QUIET_TIME);
            }
            Event::Lost(_) => self.has_lost_records = true,
            _ => {}
        }
    }

    /// Pauses or resumes the inherited events, as the threads now require.
    pub(super) fn update(&mut self, now: u64, shared: &SharedState, events: &SampleEvents) {
        // A thread that hardly runs, such as that of a shell which waits for the interpreter, still has its first timer.
        let has_timer = |tid| shared.timed.covers(tid, now, false);
        let should_pause = events.can_be_paused()
            && !self.has_lost_records
            && now > self.last_thread_start + self.quiet_time
            && shared.tasks.is_every_thread_signalled_or(has_timer);
        if should_pause && !self.is_paused {
            events.pause();
        } else if !should_pause && self.is_paused {
            events.resume();
        }
        self.is_paused = should_pause;
    }
}
