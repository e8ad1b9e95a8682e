//! Samples of the time that threads spend off the CPU, for `--wall`. They take no privilege, and disturb no thread.
//!
//! The kernel reports every context switch, so each thread's time is known exactly. At each tick, we read from outside
//! where the blocked threads wait. Without perf, the switches are [inferred](inferred_switches) at each tick.

mod holders;
mod inferred_switches;
mod timeline;

use std::io;

use anyhow::Result;
use jitperf_engine::SECOND;
use jitperf_perf_data::{Event, Origin, SampleBuilder, State, Task, Unit};
use jitperf_runtimes::LockReader;
use rustc_hash::FxHashMap;

use self::holders::Holders;
use self::inferred_switches::InferredSwitches;
use self::timeline::{Timeline, WaitStack, WaitWriter};
use super::round::{Round, RunningSample, Wakeups};
use super::runtime_search::RuntimeSearch;
use super::snapshot::{StackReader, ThreadReaders};
use super::tasks::{TaskEvent, Tasks};
use super::{EventDescription, Opening, SharedState, Source};
use crate::halt::position::{position, refusal};
use crate::{Messages, attach, clock, machine};

/// In nanoseconds.
const SHORTEST_TICK: u64 = 1_000_000;
/// A longer wait is written in parts, since reports and periods go by a sample's time.
const LONGEST_PART: u64 = SECOND / 2;
/// The holder of a lock has so many ticks in which to get a sample while it holds the lock.
const TICKS_TO_PAY: u64 = 1000;

struct WaitingSource {
    event: EventDescription,
    /// The nanoseconds from one look at the blocked threads to the next.
    tick: u64,
    last_tick: u64,
    /// They have not been applied yet. Each CPU reports its own, so they are not in order.
    changes: Vec<StateChange>,
    /// By tid. This is not part of [`Tasks`], because a thread's exit must take its turn among the thread's switches,
    /// and because a timeline goes on through an `exec`.
    timelines: FxHashMap<u32, Timeline>,
    /// Only a recording without perf has this.
    inferred_switches: Option<InferredSwitches>,
    stack_reader: StackReader,
    lock_readers: RuntimeSearch<Box<dyn LockReader>>,
    holders: Holders,
    /// Room for a sample that is being copied.
    buffer: Vec<u8>,
}

struct StateChange {
    task: Task,
    time: u64,
    /// `None` if the thread has exited.
    new_state: Option<State>,
}

pub(super) fn open(opening: &mut Opening<'_>, messages: &mut Messages) -> Result<Option<Box<dyn Source>>> {
    let Some(event) = &opening.event else { return Ok(None) };
    if !opening.options.wall {
        return Ok(None);
    }
    if machine::is_gvisor() {
        messages.warn("gVisor does not show where a thread waits, so blocked time has no stacks");
    }
    Ok(Some(Box::new(WaitingSource::new(event))))
}

impl Source for WaitingSource {
    /// A sample's period is the time that its thread has waited.
    fn describe(&self) -> EventDescription {
        EventDescription { unit: Unit::Nanoseconds, ..self.event.clone() }
    }

    /// A thread that is blocked already may never switch, so its wait starts now.
    fn attach(&mut self, processes: &[u32], shared: &mut SharedState) -> io::Result<()> {
        for &pid in processes {
            self.lock_readers.plan(pid, 0);
            if let Some(error) = refusal(pid) {
                shared.warnings.cannot_read("the stacks of waiting threads", pid, &error);
            }
            for task in attach::tasks(pid) {
                if let Some(moment) = position(task.tid) {
                    self.changes.push(StateChange {
                        task,
                        time: moment.time,
                        new_state: Some(State::Blocked),
                    });
                }
            }
        }
        Ok(())
    }

    fn request_wakeups(&self, _: &Tasks, wakeups: &mut Wakeups<'_>) {
        wakeups.at(self.last_tick + self.tick);
    }

    fn drain(&mut self, round: &mut Round, shared: &mut SharedState, out: &mut Vec<u8>) {
        let is_tick = round.now >= self.last_tick + self.tick;
        if let Some(inferred) = &mut self.inferred_switches
            && is_tick
        {
            inferred.look(&shared.tasks, round.now, &mut round.switches);
        }
        for switch in &round.switches {
            self.changes.push(StateChange {
                task: switch.task,
                time: switch.time,
                new_state: Some(switch.new_state),
            });
        }
        for sample in &round.running_samples {
            if self.inferred_switches.is_none() {
                // The switch to the CPU may have been among lost records.
                self.changes.push(StateChange {
                    task: sample.task,
                    time: sample.time,
                    new_state: Some(State::Running),
                });
            }
            self.write_preempted_time(sample, out);
        }
        self.apply_changes(round.now, out);
        if is_tick {
            self.last_tick = round.now;
            self.lock_readers.run(round.now, |_, loaded| jitperf_runtimes::find_lock_reader(loaded));
            self.look_at_threads(round.now, &shared.tasks, out);
        }
        if is_tick || round.running_samples.iter().any(|sample| self.holders.owes(sample.task.tid)) {
            self.charge_holders(round, out);
        }
        if round.is_last {
            self.end_all_waits(clock::now(), out);
        }
    }

    fn observe(&mut self, event: &TaskEvent<'_>, shared: &mut SharedState) {
        self.lock_readers.observe(event, |pid| shared.tasks.has_ended(pid));
        if let Event::Exit(task) = event.event {
            self.holders.forget_thread(task.tid);
            self.changes.push(StateChange { task, time: event.time, new_state: None });
        }
    }
}

impl WaitingSource {
    fn new(event: &EventDescription) -> Self {
        let tick = (SECOND / u64::from(event.frequency)).max(SHORTEST_TICK);
        Self {
            event: event.clone(),
            tick,
            last_tick: 0,
            changes: Vec::new(),
            timelines: FxHashMap::default(),
            inferred_switches: event.without_perf.map(|_| InferredSwitches::default()),
            stack_reader: StackReader::new(event.attr.stack_size()),
            lock_readers: RuntimeSearch::new(),
            holders: Holders::new(TICKS_TO_PAY * tick),
            buffer: Vec::new(),
        }
    }

    /// A thread is preempted where it runs, so a copy of a running sample stands for the time without a CPU.
    fn write_preempted_time(&mut self, sample: &RunningSample, out: &mut Vec<u8>) {
        let Some(timeline) = self.timelines.get_mut(&sample.task.tid) else { return };
        let Some(duration) = timeline.take_preempted_time() else { return };
        self.buffer.clear();
        self.buffer.extend_from_slice(&out[sample.bytes.clone()]);
        if let Some(original) = self.event.attr.parse_sample(&self.buffer) {
            // The copy shares the interpreted frames of the original.
            let origin = Origin { state: State::Preempted, ..original.origin };
            SampleBuilder::copy_of(&original).period(duration).origin(origin).write(out);
        }
    }

    /// Writes the waits that have ended before `now`, up to which time all switches have been reported.
    fn apply_changes(&mut self, now: u64, out: &mut Vec<u8>) {
        let writer = &mut WaitWriter { attr: &self.event.attr, out };
        self.changes.sort_by_key(|change| change.time);
        let due = self.changes.partition_point(|change| change.time < now);
        for StateChange { task, time, new_state } in self.changes.drain(..due) {
            let timeline =
                self.timelines.entry(task.tid).or_insert_with(|| Timeline::new(task, time, self.tick));
            timeline.advance_to(time, writer);
            match new_state {
                Some(state) => timeline.state = state,
                None => {
                    // The engine forgets the thread at the time of its exit, so these samples must come before.
                    timeline.write_time_without_stack(time - 1, self.tick, writer);
                    self.timelines.remove(&task.tid);
                }
            }
        }
    }

    /// Writes the parts of long waits, and reads the stack of each thread that has blocked since the last tick.
    fn look_at_threads(&mut self, now: u64, tasks: &Tasks, out: &mut Vec<u8>) {
        let writer = &mut WaitWriter { attr: &self.event.attr, out };
        for timeline in self.timelines.values_mut() {
            if now.saturating_sub(timeline.since) >= LONGEST_PART {
                timeline.advance_to(now, writer);
            }
            timeline.write_time_without_stack(now, LONGEST_PART, writer);
            if timeline.state != State::Blocked {
                continue;
            }
            let task = timeline.task;
            let readers = ThreadReaders {
                interpreter: tasks.interpreter(task.pid),
                locks: self.lock_readers.found.get_mut(&task.pid),
            };
            let is_due = match &timeline.stack {
                WaitStack::Unread => true,
                WaitStack::Unreadable => false,
                // A thread may block before its process's interpreter has been found.
                WaitStack::Read(snapshot) => snapshot.reader_count < readers.count(),
            };
            if is_due {
                let snapshot = self.stack_reader.read(task, readers, writer.out);
                // The time of an inferred switch is too rough to show whether the thread has run during the copy.
                let is_sure =
                    self.inferred_switches.as_ref().is_none_or(|inferred| inferred.has_not_run(task.tid));
                timeline.stack = snapshot.filter(|_| is_sure).map_or(WaitStack::Unreadable, WaitStack::Read);
            }
        }
    }

    fn charge_holders(&mut self, round: &Round, out: &mut Vec<u8>) {
        let writer = &mut WaitWriter { attr: &self.event.attr, out };
        self.holders.look(round.now, &mut self.timelines, &mut self.lock_readers.found);
        for sample in &round.running_samples {
            self.holders.pay(sample, writer);
        }
        self.holders.write_old_debts(round.now, round.is_last, writer);
    }

    fn end_all_waits(&mut self, now: u64, out: &mut Vec<u8>) {
        let writer = &mut WaitWriter { attr: &self.event.attr, out };
        for (_, mut timeline) in self.timelines.drain() {
            timeline.advance_to(now, writer);
            timeline.write_time_without_stack(now, self.tick, writer);
        }
    }
}

#[cfg(test)]
mod tests {
    use jitperf_perf_data::Attr;
    use perf_event_open_sys::bindings::{PERF_SAMPLE_PERIOD, PERF_SAMPLE_TID, PERF_SAMPLE_TIME};

    use super::*;
    use crate::sources::round::ContextSwitch;
    use crate::sys::Attributes;

    #[test]
    fn preempted_time_goes_to_a_copy_of_the_next_sample_with_its_interpreted_frames() {
        let mut attributes = Attributes::new();
        attributes.0.sample_type = u64::from(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD);
        let attr = Attr::new(attributes.bytes(), Vec::new());
        let mut source = WaitingSource::new(&EventDescription {
            name: "cpu-clock".into(),
            unit: Unit::Nanoseconds,
            attr: attr.clone(),
            frequency: 1000,
            has_kernel_frames: false,
            without_perf: None,
            cpus: vec![0],
        });
        let task = Task { pid: 1, tid: 1 };
        let mut shared = SharedState::default();
        let mut round = Round::default();
        let mut out = Vec::new();

        round.begin(3 * SECOND);
        round.switches.push(ContextSwitch { task, time: SECOND, new_state: State::Preempted });
        round.switches.push(ContextSwitch { task, time: SECOND + SECOND / 10, new_state: State::Running });
        source.drain(&mut round, &mut shared, &mut out);
        assert!(out.is_empty());

        round.begin(5 * SECOND);
        let walked = Origin { is_walked: true, ..Origin::default() };
        SampleBuilder::new(&attr, task, 4 * SECOND).origin(walked).write(&mut out);
        let size = out.len();
        round.running_samples.push(RunningSample { task, time: 4 * SECOND, period: 1, bytes: 0..size });
        source.drain(&mut round, &mut shared, &mut out);

        let copy = attr.parse_sample(&out[size..]).unwrap();
        assert_eq!((copy.time, copy.period), (4 * SECOND, SECOND / 10));
        assert_eq!(copy.origin, Origin { state: State::Preempted, ..walked });
    }
}
