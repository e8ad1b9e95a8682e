//! Samples of the time that threads spend off the CPU. It takes no privilege, and no thread is disturbed.
//!
//! The kernel tells of every switch, so each thread's time is known exactly. Where it waits is read from outside.

mod snapshot;

use std::mem;
use std::time::Duration;

use jitperf_engine::SECOND;
use jitperf_perf_data::{Origin, State, Task};
use rustc_hash::FxHashMap;

use self::snapshot::{Camera, Snapshot};
use super::python::Pythons;
use super::{Request, trim};
use crate::sys::Record;

/// In nanoseconds: how often we look at the most.
const SHORTEST_TICK: u64 = 1_000_000;
/// A longer wait is told in parts, since reports and periods go by a sample's time.
const LONGEST_PART: u64 = SECOND / 2;
/// A wait of under this many ticks is easily missed. Those that are caught stand for the others.
const BRIEF: u64 = 4;

#[derive(Clone, Copy)]
enum Change {
    To(State),
    Exit,
}

pub(super) struct Waiting {
    tick: u64,
    last_tick: u64,
    /// With their times. Each CPU tells of its own.
    changes: Vec<(u64, Task, Change)>,
    threads: FxHashMap<u32, Thread>,
    camera: Camera,
}

struct Thread {
    task: Task,
    state: State,
    since: u64,
    snapshot: Option<Snapshot>,
    /// The time of brief waits that were not caught.
    missed: u64,
    /// The time without a CPU that its next sample is to stand for.
    preempted: u64,
}

impl Waiting {
    pub(super) fn new(request: &Request) -> Self {
        let tick = (SECOND / u64::from(request.frequency)).max(SHORTEST_TICK);
        let (changes, threads) = Default::default();
        Self { tick, last_tick: 0, changes, threads, camera: Camera::new(request.stack_size) }
    }

    pub(super) fn until_tick(&self, now: u64) -> Duration {
        Duration::from_nanos((self.last_tick + self.tick).saturating_sub(now))
    }

    /// For a thread that was there before the sampling, and may never switch.
    pub(super) fn was_blocked(&mut self, task: Task, time: u64) {
        self.changes.push((time, task, Change::To(State::Blocked)));
    }

    pub(super) fn switched(&mut self, record: Record) {
        const OUT: u32 = 1 << 13;
        const PREEMPTED: u32 = 1 << 14;
        let state = match record.u32(4) & (OUT | PREEMPTED) {
            0 => State::Running,
            OUT => State::Blocked,
            _ => State::Preempted,
        };
        self.changes.push((
            record.u64(16),
            Task { pid: record.u32(8), tid: record.u32(12) },
            Change::To(state),
        ));
    }

    pub(super) fn exited(&mut self, task: Task, time: u64) {
        self.changes.push((time, task, Change::Exit));
    }

    /// `out` ends with a running thread's sample, from `start` on. A thread is preempted where it runs, so a copy
    /// of that stands for such time.
    pub(super) fn sampled(&mut self, (task, time): (Task, u64), start: usize, out: &mut Vec<u8>) {
        // In case the switch was among lost records.
        self.changes.push((time, task, Change::To(State::Running)));
        if let Some(thread) = self.threads.get_mut(&task.tid).filter(|thread| thread.preempted >= self.tick) {
            let copy = out.len();
            out.extend_from_within(start..);
            trim::set_period(&mut out[copy..], mem::take(&mut thread.preempted));
            Origin { state: State::Preempted, is_walked: false }.mark(&mut out[copy..]);
        }
    }

    /// Appends the samples of the waits up to `now`, by when all switches have been told.
    pub(super) fn advance(&mut self, now: u64, pythons: &Pythons, out: &mut Vec<u8>) {
        self.changes.sort_by_key(|&(time, ..)| time);
        for (time, task, change) in self.changes.drain(..self.changes.partition_point(|it| it.0 < now)) {
            let new = || Thread {
                task,
                state: State::Running,
                since: time,
                snapshot: None,
                missed: 0,
                preempted: 0,
            };
            let thread = self.threads.entry(task.tid).or_insert_with(new);
            thread.account(time, self.tick, out);
            match change {
                Change::To(state) => thread.state = state,
                Change::Exit => {
                    // The engine forgets the thread at this time.
                    thread.settle(time - 1, self.tick, out);
                    self.threads.remove(&task.tid);
                }
            }
        }
        if now < self.last_tick + self.tick {
            return;
        }
        self.last_tick = now;
        for thread in self.threads.values_mut() {
            if now.saturating_sub(thread.since) >= LONGEST_PART {
                thread.account(now, self.tick, out);
            }
            thread.settle(now, LONGEST_PART, out);
            if thread.state == State::Blocked && thread.snapshot.is_none() {
                // One that cannot be read is not tried again during this wait.
                let snapshot = self.camera.take(thread.task, pythons.interpreter(thread.task.pid), out);
                thread.snapshot = Some(snapshot.unwrap_or_default());
            }
        }
    }

    /// Ends the waits that are still going on.
    pub(super) fn finish(&mut self, now: u64, out: &mut Vec<u8>) {
        for (_, mut thread) in self.threads.drain() {
            thread.account(now, self.tick, out);
            thread.settle(now, self.tick, out);
        }
    }
}

impl Thread {
    /// Accounts for the time up to `time`.
    fn account(&mut self, time: u64, tick: u64, out: &mut Vec<u8>) {
        let duration = time.saturating_sub(mem::replace(&mut self.since, time));
        let snapshot = self.snapshot.take().filter(|it| (1..=time).contains(&it.finished_at));
        let whose = (self.task, State::Blocked);
        match (self.state, snapshot, duration < BRIEF * tick) {
            (State::Running, ..) => {}
            (State::Preempted, ..) => self.preempted += duration,
            (State::Blocked, None, true) => self.missed += duration,
            (State::Blocked, Some(snapshot), true) => {
                snapshot.write(whose, time, duration + mem::take(&mut self.missed), out)
            }
            (State::Blocked, snapshot, false) => {
                snapshot.unwrap_or_default().write(whose, time, duration, out)
            }
        }
    }

    /// Tells with no stack of the time for which none has come, if it is `least` or more.
    fn settle(&mut self, time: u64, least: u64, out: &mut Vec<u8>) {
        for (state, owed) in [(State::Blocked, &mut self.missed), (State::Preempted, &mut self.preempted)] {
            if *owed >= least {
                Snapshot::default().write((self.task, state), time, mem::take(owed), out);
            }
        }
    }
}
