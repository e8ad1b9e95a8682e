//! What the sources pass to one another within a round, and how they ask for the next round.

use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use jitperf_perf_data::{State, Task};

use super::mailbox::TimerMessage;
use crate::clock;

/// One pass over all sources. A source sees what the sources before it in the list have added.
#[derive(Default)]
pub(super) struct Round {
    /// When the round began. Once a source is drained, it has reported everything from before this time.
    pub(super) now: u64,
    /// Whether the sources have been stopped, so that no further round comes.
    pub(super) is_last: bool,
    /// Records of mappings, names, forks and exits, in any order. The sampler sorts them, adds them to the output,
    /// and has all sources observe them before it drains the next source.
    pub(super) task_records: Vec<u8>,
    /// What timers have sent since the last round, in order of time.
    pub(super) timer_messages: Vec<TimerMessage>,
    pub(super) running_samples: Vec<RunningSample>,
    pub(super) switches: Vec<ContextSwitch>,
}

/// A sample of a running thread that a source has written in this round.
pub(super) struct RunningSample {
    pub(super) task: Task,
    pub(super) time: u64,
    pub(super) period: u64,
    /// Where its record is in the output.
    pub(super) bytes: Range<usize>,
}

/// A thread has got a CPU, or has left one.
pub(super) struct ContextSwitch {
    pub(super) task: Task,
    pub(super) time: u64,
    pub(super) new_state: State,
}

impl Round {
    /// Starts the next round, and keeps the memory of the last.
    pub(super) fn begin(&mut self, now: u64) {
        self.now = now;
        self.running_samples.clear();
        self.switches.clear();
    }
}

/// The next round starts when one of the descriptors can be read, or else after the timeout.
pub(super) struct Wakeups<'a> {
    pub(super) descriptors: Vec<BorrowedFd<'a>>,
    pub(super) timeout: Duration,
}

impl Wakeups<'_> {
    pub(super) fn no_later_than(&mut self, timeout: Duration) {
        self.timeout = self.timeout.min(timeout);
    }

    /// Asks for a round at this time on the samples' clock.
    pub(super) fn at(&mut self, time: u64) {
        self.no_later_than(Duration::from_nanos(time.saturating_sub(clock::now())));
    }
}
