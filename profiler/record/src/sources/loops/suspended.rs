//! Samples of the time for which tasks are suspended.
//!
//! At each look, every task that waits gets the time since the last look. Of many tasks only some are read, by chance, and
//! stand for the others. New tasks are drawn apart from old ones, so that thousands that sleep for good do not crowd out the
//! few that serve requests.

use jitperf_perf_data::{Attr, Origin, SampleBuilder, State, Task};
use jitperf_runtimes::{EventLoop, TaskReader};
use jitperf_sampler::{MOST_LISTED_TASKS, MessageBuilder, SampleMoment, TaskReading, WalkEntry, WalkOutcome};
use rustc_hash::FxHashMap;

use crate::sources::round::Round;
use crate::sources::warnings::Warnings;
use crate::sys;

/// In nanoseconds, on average.
const SHORTEST_INTERVAL: u64 = 10_000_000;
/// The looks take one part in so many of a CPU, at most.
const INVERSE_SHARE: u64 = 80;
/// So many new tasks are read at one look, and so many old ones.
const MOST_NEW: usize = 64;
const MOST_OLD: usize = 32;
/// A task is old once it has been in so many lists in a row.
const LOOKS_UNTIL_OLD: u8 = 8;

/// The tasks of one process.
pub(super) struct SuspendedTasks {
    pid: u32,
    /// `None` while no loop runs.
    last_look: Option<u64>,
    pub(super) next_look: u64,
    /// By handle, in how many lists in a row each task has been.
    ages: FxHashMap<u64, u8>,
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
        Self { pid, last_look: None, next_look: 0, ages: FxHashMap::default() }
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
        // If the list cannot be read, the next look stands for this one's time too.
        if let Some(handles) = look.reader.list() {
            if handles.len() >= MOST_LISTED_TASKS {
                look.warnings.add(format!(
                    "process {} has more than {MOST_LISTED_TASKS} tasks; the time of the rest is left out",
                    self.pid
                ));
            }
            let chains = self.read_some(handles, now - last_look, &mut look);
            self.write(chains, now, &mut look);
            self.last_look = Some(now);
        }
        let cost = sys::cpu_time_of_this_thread() - cpu_time_before;
        let interval = (cost * INVERSE_SHARE).max(SHORTEST_INTERVAL);
        // Looks at even intervals could fall into step with the program's timers.
        self.next_look = now + fastrand::u64(interval * 3 / 4..=interval * 5 / 4);
    }

    /// Returns the time of each chain.
    fn read_some(
        &mut self,
        handles: Vec<u64>,
        elapsed: u64,
        look: &mut TaskLook<'_>,
    ) -> FxHashMap<Chain, u64> {
        // The tasks of the first list have been there for who knows how long.
        let age_of_unknown = if self.ages.is_empty() { LOOKS_UNTIL_OLD } else { 0 };
        let age_of = |handle| self.ages.get(handle).map_or(age_of_unknown, |age| age.saturating_add(1));
        let ages: FxHashMap<u64, u8> = handles.iter().map(|handle| (*handle, age_of(handle))).collect();
        let (mut old, mut new) = (Vec::new(), Vec::new());
        for (&handle, &age) in &ages {
            if age >= LOOKS_UNTIL_OLD { old.push(handle) } else { new.push(handle) }
        }
        self.ages = ages;

        let mut chains = FxHashMap::default();
        for (group, most) in [(new, MOST_NEW), (old, MOST_OLD)] {
            let drawn = fastrand::choose_multiple(&group, most);
            let time = elapsed * group.len() as u64 / drawn.len().max(1) as u64;
            for &handle in drawn {
                if let Some(chain) = read_chain(handle, look) {
                    *chains.entry(chain).or_default() += time;
                }
            }
        }
        chains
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
