//! Samples of the time for which tasks are suspended.
//!
//! At each look, every task that waits gets the time since the last look. Of many tasks only some are read, by chance, and
//! stand for the others. New tasks are drawn apart from old ones, so that thousands that sleep for good do not crowd out the
//! few that serve requests.

use jitperf_engine::SECOND;
use jitperf_perf_data::{Attr, Origin, SampleBuilder, State, Task};
use jitperf_runtimes::{EventLoop, TaskReader};
use jitperf_sampler::{MOST_LISTED_TASKS, MessageBuilder, SampleMoment, TaskReading, WalkEntry, WalkOutcome};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::sources::round::Round;
use crate::sources::warnings::Warnings;
use crate::sys;

/// In nanoseconds, on average.
const SHORTEST_INTERVAL: u64 = 5_000_000;
/// Each nanosecond of CPU time that a look takes adds so many to the interval. A long list is mostly of tasks that sleep on.
const PAUSE_FOR_READING: u64 = 30;
const PAUSE_FOR_LISTING: u64 = 120;
/// The interval is the mean of what about so many looks have asked for. If it followed the last one, looks would be rarer just
/// while many tasks wait, and the ends of those waits would be missed.
const LOOKS_IN_THE_MEAN: u64 = 32;
/// So many new tasks are read at one look, and as many old ones. Tasks often move in step, so many short looks tell more than a
/// few long ones. A short look also loses fewer of the tasks that end while it lasts.
const FEWEST_DRAWN: usize = 3;
/// A long list makes looks rare, so one more task is drawn for each so many.
const LISTED_FOR_ONE_MORE: usize = 1000;
const TIME_UNTIL_OLD: u64 = 2 * SECOND;

/// The tasks of one process.
pub(super) struct SuspendedTasks {
    pid: u32,
    /// `None` while no loop runs.
    last_look: Option<u64>,
    pub(super) next_look: u64,
    interval: u64,
    /// By handle, the time from which each task has been in every list.
    first_seen: FxHashMap<u64, u64>,
}

/// The handles of one list.
#[derive(Default)]
struct TasksByAge {
    new: Vec<u64>,
    old: Vec<u64>,
}

/// Equal chains of one look become one sample.
#[derive(PartialEq, Eq, Hash)]
struct Chain {
    tid: u32,
    /// It is empty for tasks that could not be read.
    entries: Vec<WalkEntry>,
}

/// What a look works with.
pub(super) struct TaskLook<'a> {
    pub(super) reader: &'a mut dyn TaskReader,
    pub(super) loops: &'a [EventLoop],
    pub(super) attr: &'a Attr,
    pub(super) warnings: &'a mut Warnings,
    pub(super) out: &'a mut Vec<u8>,
}

impl SuspendedTasks {
    pub(super) fn new(pid: u32) -> Self {
        Self {
            pid,
            last_look: None,
            next_look: 0,
            interval: SHORTEST_INTERVAL,
            first_seen: FxHashMap::default(),
        }
    }

    pub(super) fn look_if_due(&mut self, round: &Round, mut look: TaskLook<'_>) {
        if look.loops.is_empty() {
            self.last_look = None;
            return;
        }
        let now = round.now;
        let Some(last_look) = self.last_look else {
            self.last_look = Some(now);
            self.next_look = now + SHORTEST_INTERVAL;
            return;
        };
        if now < self.next_look && !round.is_last {
            return;
        }
        let cpu_time_before = sys::cpu_time_of_this_thread();
        let mut cost_of_reading = 0;
        // If the list cannot be read, the next look stands for this one's time too.
        if let Some(handles) = look.reader.list() {
            if handles.len() >= MOST_LISTED_TASKS {
                let pid = self.pid;
                look.warnings.add(format!(
                    "process {pid} has more than {MOST_LISTED_TASKS} tasks; the time of the rest is left out"
                ));
            }
            let tasks = self.sort_by_age(handles, now);
            let mut chains = FxHashMap::default();
            let most = FEWEST_DRAWN + self.first_seen.len() / LISTED_FOR_ONE_MORE;
            let before_reading = sys::cpu_time_of_this_thread();
            for group in [&tasks.new, &tasks.old] {
                read_some(group, most, now - last_look, &mut chains, &mut look);
            }
            cost_of_reading = sys::cpu_time_of_this_thread() - before_reading;
            self.write(chains, now, &mut look);
            self.last_look = Some(now);
        }
        let cost_of_listing = sys::cpu_time_of_this_thread() - cpu_time_before - cost_of_reading;
        let asked = (cost_of_reading * PAUSE_FOR_READING + cost_of_listing * PAUSE_FOR_LISTING)
            .max(SHORTEST_INTERVAL);
        self.interval = (self.interval * (LOOKS_IN_THE_MEAN - 1) + asked) / LOOKS_IN_THE_MEAN;
        // Looks at even intervals could fall into step with the program's timers.
        self.next_look = now + fastrand::u64(self.interval * 3 / 4..=self.interval * 5 / 4);
    }

    fn sort_by_age(&mut self, handles: Vec<u64>, now: u64) -> TasksByAge {
        // The tasks of the first list have been there for who knows how long.
        let start_of_unknown = if self.first_seen.is_empty() { 0 } else { now };
        let mut first_seen = FxHashMap::with_capacity_and_hasher(handles.len(), FxBuildHasher);
        let mut tasks = TasksByAge::default();
        for handle in handles {
            let start = self.first_seen.get(&handle).copied().unwrap_or(start_of_unknown);
            // A list that changes while it is read may have a task twice.
            if first_seen.insert(handle, start).is_none() {
                let group = if now - start < TIME_UNTIL_OLD { &mut tasks.new } else { &mut tasks.old };
                group.push(handle);
            }
        }
        self.first_seen = first_seen;
        tasks
    }

    fn write(&self, chains: FxHashMap<Chain, u64>, now: u64, look: &mut TaskLook<'_>) {
        let mut walk = MessageBuilder::default();
        for (Chain { tid, entries }, time) in chains {
            walk.start_walk(tid, SampleMoment::default(), 0, WalkOutcome::Whole);
            for entry in entries {
                walk.add_entry(entry);
            }
            SampleBuilder::new(look.attr, Task { pid: self.pid, tid }, now)
                .period(time)
                .origin(Origin { state: State::Awaiting, ..Origin::default() })
                .attachment(walk.finish())
                .write(look.out);
        }
    }
}

/// Reads at `most` of these tasks, and shares the time that all of them have waited among the chains that it finds.
fn read_some(
    handles: &[u64],
    most: usize,
    elapsed: u64,
    chains: &mut FxHashMap<Chain, u64>,
    look: &mut TaskLook<'_>,
) {
    let drawn = fastrand::choose_multiple(handles, most);
    let time = elapsed.saturating_mul(handles.len() as u64) / drawn.len().max(1) as u64;
    for &handle in drawn {
        if let Some(chain) = read_chain(handle, look) {
            *chains.entry(chain).or_default() += time;
        }
    }
}

/// `None` for a task that does not wait, or whose loop is not running.
fn read_chain(handle: u64, look: &mut TaskLook<'_>) -> Option<Chain> {
    let mut send = |message: &[u8]| {
        look.out.extend_from_slice(message);
        Some(())
    };
    match look.reader.read(handle, &mut send) {
        TaskReading::Suspended { event_loop, entries } => {
            let tid = look.loops.iter().find(|running| running.address == event_loop)?.tid;
            Some(Chain { tid, entries })
        }
        TaskReading::Failed => Some(Chain { tid: look.loops.first()?.tid, entries: Vec::new() }),
        TaskReading::NotWaiting => None,
    }
}
