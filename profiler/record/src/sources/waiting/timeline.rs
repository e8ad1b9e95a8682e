//! Turns the states of one thread into samples of its waits.

use std::mem;

use jitperf_perf_data::{Attr, Origin, SampleBuilder, State, Task};

use super::snapshot::Snapshot;

/// A wait of fewer ticks than this is easily missed. The brief waits that are caught stand for the missed ones too.
const BRIEF_TICKS: u64 = 4;

/// Where the samples of waits go.
pub(super) struct WaitWriter<'a> {
    pub(super) attr: &'a Attr,
    pub(super) out: &'a mut Vec<u8>,
}

/// The stack of the wait that is going on.
pub(super) enum WaitStack {
    Unread,
    /// It is not tried again during this wait.
    Unreadable,
    Read(Snapshot),
}

/// A thread's state, and the time off the CPU that no sample stands for yet. All times are in nanoseconds.
pub(super) struct Timeline {
    pub(super) task: Task,
    pub(super) state: State,
    /// The time before this has been accounted for.
    pub(super) since: u64,
    pub(super) stack: WaitStack,
    tick: u64,
    /// The time of brief waits whose stacks were not caught.
    missed: u64,
    /// The time without a CPU that a copy of the thread's next running sample is to stand for.
    preempted: u64,
}

impl Timeline {
    pub(super) fn new(task: Task, time: u64, tick: u64) -> Self {
        Self {
            task,
            state: State::Running,
            since: time,
            stack: WaitStack::Unread,
            tick,
            missed: 0,
            preempted: 0,
        }
    }

    /// Accounts for the time up to `time`, which the thread has spent in its present state.
    pub(super) fn advance_to(&mut self, time: u64, writer: &mut WaitWriter<'_>) {
        let duration = time.saturating_sub(self.since);
        self.since = time;
        let snapshot = match mem::replace(&mut self.stack, WaitStack::Unread) {
            // A thread that woke while its stack was being read may have changed that stack.
            WaitStack::Read(snapshot) if snapshot.finished_at <= time => Some(snapshot),
            _ => None,
        };
        match self.state {
            State::Running => {}
            State::Preempted => self.preempted += duration,
            State::Blocked => self.end_wait(time, duration, snapshot, writer),
        }
    }

    fn end_wait(
        &mut self,
        time: u64,
        mut duration: u64,
        snapshot: Option<Snapshot>,
        writer: &mut WaitWriter<'_>,
    ) {
        let is_brief = duration < BRIEF_TICKS * self.tick;
        match snapshot {
            Some(snapshot) => {
                if is_brief {
                    duration += mem::take(&mut self.missed);
                }
                snapshot.write(self.task, time, duration, writer);
            }
            None if is_brief => self.missed += duration,
            None => writer.write_without_stack(self.task, State::Blocked, time, duration),
        }
    }

    /// Takes the time in which the thread was preempted, once that has reached a tick.
    pub(super) fn take_preempted_time(&mut self) -> Option<u64> {
        if self.preempted >= self.tick { Some(mem::take(&mut self.preempted)) } else { None }
    }

    /// Gives up waiting for a stack for the missed time and for the preempted time, each if it is `least` or more.
    pub(super) fn write_time_without_stack(&mut self, time: u64, least: u64, writer: &mut WaitWriter<'_>) {
        if self.missed >= least {
            writer.write_without_stack(self.task, State::Blocked, time, mem::take(&mut self.missed));
        }
        if self.preempted >= least {
            writer.write_without_stack(self.task, State::Preempted, time, mem::take(&mut self.preempted));
        }
    }
}

impl WaitWriter<'_> {
    fn write_without_stack(&mut self, task: Task, state: State, time: u64, duration: u64) {
        let origin = Origin { state, ..Origin::default() };
        SampleBuilder::new(self.attr, task, time).period(duration).origin(origin).write(self.out);
    }
}
