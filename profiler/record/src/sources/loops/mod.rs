//! Watches event loops from outside: for [stalls](stalls), and under `--wall` for the [tasks](suspended) that wait.

mod stalls;
mod suspended;

use std::io;

use anyhow::{Context, Result};
use jitperf_perf_data::{Schema, Unit};
use jitperf_runtimes::{EventLoop, EventLoops, LoadedRuntime};
use jitperf_sampler::SampledThread;
use jitperf_target::procfs;

use self::stalls::{StallWatcher, StallWriter};
use self::suspended::{SuspendedTasks, TaskLook};
use super::round::{Round, Wakeups};
use super::runtime_search::RuntimeSearch;
use super::snapshot::StackReader;
use super::tasks::{TaskEvent, Tasks};
use super::{EventDescription, Opening, SharedState, Source};
use crate::Messages;

/// The bounds of the nanoseconds between two searches for a process's loops. The interval is a part of the process's
/// age, since most loops start early.
const SHORTEST_SEARCH_INTERVAL: u64 = 10_000_000;
const LONGEST_SEARCH_INTERVAL: u64 = 200_000_000;
const SEARCHES_IN_AN_AGE: u64 = 32;

struct LoopSource {
    event: EventDescription,
    schema: Schema,
    /// Only a recording keeps stalls, since periods have no times.
    watches_stalls: bool,
    reads_tasks: bool,
    processes: RuntimeSearch<WatchedProcess>,
    /// The watchers of the processes that have ended since the last round, perhaps in a stall.
    last_turns: Vec<StallWatcher>,
    stack_reader: StackReader,
}

struct WatchedProcess {
    reader: Box<dyn EventLoops>,
    loops: Vec<EventLoop>,
    found_at: u64,
    next_search: u64,
    stalls: Option<StallWatcher>,
    tasks: Option<SuspendedTasks>,
}

pub(super) fn open(opening: &mut Opening<'_>, _: &mut Messages) -> Result<Option<Box<dyn Source>>> {
    let Some(event) = &opening.event else { return Ok(None) };
    let watches_stalls = !opening.options.is_live;
    let reads_tasks = opening.options.wall && event.unit == Unit::Nanoseconds;
    if !watches_stalls && !reads_tasks {
        return Ok(None);
    }
    Ok(Some(Box::new(LoopSource {
        event: event.clone(),
        schema: Schema::new(vec![event.attr.clone()]).context("no event")?,
        watches_stalls,
        reads_tasks,
        processes: RuntimeSearch::new(),
        last_turns: Vec::new(),
        stack_reader: StackReader::new(event.attr.stack_size()),
    })))
}

impl Source for LoopSource {
    fn describe(&self) -> EventDescription {
        self.event.clone()
    }

    fn attach(&mut self, processes: &[u32], _: &mut SharedState) -> io::Result<()> {
        for &pid in processes {
            self.processes.plan(pid, 0);
        }
        Ok(())
    }

    fn request_wakeups(&self, _: &Tasks, wakeups: &mut Wakeups<'_>) {
        self.processes.request_wakeups(wakeups);
        if let Some(time) = self.processes.found.values().map(WatchedProcess::next_work).min() {
            wakeups.at(time);
        }
    }

    fn drain(&mut self, round: &mut Round, shared: &mut SharedState, out: &mut Vec<u8>) {
        let now = round.now;
        let Self { watches_stalls, reads_tasks, .. } = *self;
        self.processes.run(now, |pid, loaded: &[LoadedRuntime]| {
            let mut reader = jitperf_runtimes::find_event_loops(loaded, pid)?;
            let stalls = watches_stalls.then(|| StallWatcher::new(pid, loaded, &*reader));
            let tasks = (reads_tasks && reader.tasks().is_some()).then(|| SuspendedTasks::new(pid));
            if stalls.is_none() && tasks.is_none() {
                return None;
            }
            Some(WatchedProcess { reader, loops: Vec::new(), found_at: now, next_search: now, stalls, tasks })
        });

        for mut stalls in self.last_turns.drain(..) {
            stalls.end_all(&self.schema, out);
        }
        for (&pid, process) in &mut self.processes.found {
            process.search_if_due(pid, now);
            if let Some(stalls) = &mut process.stalls {
                let writer = &mut StallWriter {
                    schema: &self.schema,
                    stack_reader: &mut self.stack_reader,
                    tasks: &shared.tasks,
                    out,
                };
                stalls.look_if_due(now, &mut *process.reader, &process.loops, writer);
                if round.is_last {
                    stalls.end_all(writer.schema, writer.out);
                }
            }
            if let (Some(tasks), Some(reader)) = (&mut process.tasks, process.reader.tasks()) {
                let (attr, warnings) = (&self.event.attr, &mut shared.warnings);
                tasks.look_if_due(round, TaskLook { reader, loops: &process.loops, attr, warnings, out });
            }
        }
    }

    fn observe(&mut self, event: &TaskEvent<'_>, shared: &mut SharedState) {
        let ended = self.processes.observe(event, |pid| shared.tasks.has_ended(pid));
        self.last_turns.extend(ended.and_then(|process| process.stalls));
    }
}

impl WatchedProcess {
    fn next_work(&self) -> u64 {
        let mut next = self.next_search;
        if !self.loops.is_empty() {
            next = self.stalls.iter().fold(next, |next, stalls| next.min(stalls.next_look));
            next = self.tasks.iter().fold(next, |next, tasks| next.min(tasks.next_look));
        }
        next
    }

    fn search_if_due(&mut self, pid: u32, now: u64) {
        if now < self.next_search {
            return;
        }
        self.loops = self.reader.find(&|| {
            let tids = procfs::threads(pid).unwrap_or_default();
            tids.into_iter().map(|tid| SampledThread::of_another_process(pid, tid)).collect()
        });
        let interval = (now - self.found_at) / SEARCHES_IN_AN_AGE;
        self.next_search = now + interval.clamp(SHORTEST_SEARCH_INTERVAL, LONGEST_SEARCH_INTERVAL);
    }
}
