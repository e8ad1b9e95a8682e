//! Turns the states of one thread into samples of its waits.

use std::mem;

use jitperf_perf_data::{Attr, Origin, SampleBuilder, State, Task};
use rustc_hash::FxHashMap;

use crate::sources::snapshot::{LockLabel, Snapshot, SnapshotSample};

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
    /// For each lock, how long other threads have waited for it during the wait that is going on.
    held: FxHashMap<LockLabel, u64>,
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
            held: FxHashMap::default(),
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
            State::Preempted => self.preempted += duration,
            State::Blocked => self.end_wait(time, duration, snapshot, writer),
            _ => {}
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
        let held = mem::take(&mut self.held);
        match snapshot {
            Some(mut snapshot) => {
                if is_brief {
                    duration += mem::take(&mut self.missed);
                }
                snapshot.write_walk(time, writer.out);
                let wait = SnapshotSample {
                    state: State::Blocked,
                    time,
                    period: duration,
                    lock: snapshot.lock.as_ref(),
                };
                snapshot.write_sample(writer.attr, wait, writer.out);
                for (lock, period) in held {
                    let hold = SnapshotSample { state: State::Holding, time, period, lock: Some(&lock) };
                    snapshot.write_sample(writer.attr, hold, writer.out);
                }
            }
            None if is_brief => self.missed += duration,
            None => writer.write_without_stack(self.task, State::Blocked, time, duration),
        }
    }

    /// The snapshot of the wait that is going on.
    pub(super) fn snapshot(&self) -> Option<&Snapshot> {
        match &self.stack {
            WaitStack::Read(snapshot) if self.state == State::Blocked => Some(snapshot),
            _ => None,
        }
    }

    /// Notes that others have waited for a lock that the thread holds during the wait that is going on.
    pub(super) fn add_hold(&mut self, lock: LockLabel, duration: u64) {
        *self.held.entry(lock).or_default() += duration;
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
