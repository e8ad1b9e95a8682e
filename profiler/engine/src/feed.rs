//! A dump or a perf map, as the changes that are still to be applied to its process.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use jitdump_format::Logging;
use jitperf_code::{Change, CodeLog, Effect, Occurrences};

use crate::{ClockProblem, Finding, Placement, Problem, Process, ProcessId, RangeMap, SECOND};

/// Some runtimes log a function only after it has begun to run. This is how much later that may be.
pub(crate) const LATE_LOAD_LIMIT: u64 = SECOND;
/// A record whose time is further in the future than this is on another clock.
const MOST_AHEAD: u64 = 60 * SECOND;

/// One call of `Engine::advance`. A growing log is read at most once in a round.
#[derive(Clone, Copy, Default)]
pub(crate) struct EngineRound {
    pub(crate) number: u64,
    /// The round's horizon, which is a time that has passed.
    pub(crate) now: u64,
}

/// Forked children share their parent's feeds, since they may go on writing to the same files.
pub(crate) type SharedFeed = Rc<RefCell<Feed>>;

/// The process that began a log.
#[derive(Clone, Copy)]
pub(crate) struct FeedOwner {
    pub(crate) pid: u32,
    pub(crate) id: ProcessId,
}

pub(crate) struct LoggingGap {
    pub(crate) cause: Logging,
    /// Where the record of the gap is in the dump.
    pub(crate) offset: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Growing { last_round: u64 },
    Complete,
}

pub(crate) struct Feed {
    pub(crate) log: Box<dyn CodeLog>,
    /// `None` until a process has claimed the log.
    pub(crate) owner: Option<FeedOwner>,
    reading: Reading,
    /// Whether the times are on the recording's clock, and not just brought close to it.
    pub(crate) has_exact_times: bool,
    /// The latest time of a change that has been read.
    latest_time: u64,

    /// The changes that have not been applied, in order of time.
    pending: VecDeque<Change>,
    /// The first pending load at each address. Few samples need this, so it covers only the first `indexed` changes.
    upcoming_loads: RangeMap<Placement>,
    indexed: usize,

    /// How many functions have been read while the log grew.
    pub(crate) functions: u64,
    pub(crate) stray_moves: Occurrences,
    /// Whether a sample has stopped waiting for the writer's buffer.
    pub(crate) has_timed_out: bool,
    has_future_times: bool,
    /// The first gap in logging that has cost names.
    pub(crate) first_gap: Option<LoggingGap>,
}

impl Feed {
    /// A feed for a log that its process may still add to.
    pub(crate) fn growing(log: Box<dyn CodeLog>) -> Self {
        Self {
            log,
            owner: None,
            reading: Reading::Growing { last_round: 0 },
            has_exact_times: true,
            latest_time: 0,
            pending: VecDeque::new(),
            upcoming_loads: RangeMap::default(),
            indexed: 0,
            functions: 0,
            stray_moves: Occurrences::default(),
            has_timed_out: false,
            has_future_times: false,
            first_gap: None,
        }
    }

    /// A feed for a log from which all `changes` have been read.
    pub(crate) fn complete(log: Box<dyn CodeLog>, changes: Vec<Change>) -> Self {
        let mut feed = Self { reading: Reading::Complete, ..Self::growing(log) };
        feed.add(changes);
        feed
    }

    pub(crate) fn is_dump(&self) -> bool {
        self.log.pid().is_some()
    }

    pub(crate) fn is_owned_by(&self, process: &Process) -> bool {
        self.owner.is_some_and(|owner| owner.id == process.id)
    }

    /// Reads what has been added to the log, unless that has been done in this round.
    #[inline]
    pub(crate) fn read_new(&mut self, round: EngineRound) {
        if matches!(self.reading, Reading::Growing { last_round } if last_round != round.number) {
            self.reading = Reading::Growing { last_round: round.number };
            self.read(round.now);
        }
    }

    /// Reads the log for the last time.
    pub(crate) fn read_to_end(&mut self, now: u64) {
        if self.reading != Reading::Complete {
            self.reading = Reading::Complete;
            self.read(now);
        }
    }

    fn read(&mut self, now: u64) {
        let is_last = self.reading == Reading::Complete;
        let mut changes = self.log.read(is_last);
        for change in &mut changes {
            if change.effect.is_function() {
                self.functions += 1;
            }
            // On another clock, all that is known of a record's time is that it has come by now.
            if change.time > now.saturating_add(MOST_AHEAD) {
                change.time = 0;
                self.has_future_times = true;
            }
            self.latest_time = self.latest_time.max(change.time);
        }
        self.add(changes);
    }

    fn add(&mut self, mut changes: Vec<Change>) {
        // A sort allocates, and most logs are in order.
        if !changes.is_sorted_by_key(|change| change.time) {
            changes.sort_by_key(|change| change.time);
        }
        if self.pending.is_empty() {
            self.pending = changes.into();
        } else {
            self.pending.extend(changes);
        }
    }

    /// Whether records from before `time` may still be in the writer's buffer.
    pub(crate) fn is_behind(&self, time: u64) -> bool {
        self.reading != Reading::Complete && self.log.is_behind() && self.latest_time < time
    }

    /// The time of the next change, or `u64::MAX` if none is pending.
    #[inline]
    pub(crate) fn next_time(&self) -> u64 {
        self.pending.front().map_or(u64::MAX, |change| change.time)
    }

    /// The changes up to `time`, which stay pending.
    pub(crate) fn peek_due(&self, time: u64) -> impl Iterator<Item = &Change> {
        self.pending.iter().take_while(move |change| change.time <= time)
    }

    /// Takes the next change, if it is due by `time`.
    #[inline(always)]
    pub(crate) fn pop_due(&mut self, time: u64) -> Option<Change> {
        let change = self.pending.pop_front_if(|change| change.time <= time)?;
        if self.indexed > 0 {
            self.indexed -= 1;
            if let Some(placement) = placement_of(&change) {
                remove_function(&mut self.upcoming_loads, &placement);
            }
        }
        if self.pending.capacity() > 1024 + 4 * self.pending.len() {
            self.pending.shrink_to_fit();
        }
        Some(change)
    }

    /// The load that will soon come for code that runs at `time`, if it comes by `deadline`. The range is the part of
    /// the function that no earlier pending load covers.
    pub(crate) fn upcoming_load(
        &mut self,
        address: u64,
        time: u64,
        deadline: u64,
    ) -> Option<(Range<u64>, Placement)> {
        let limit = self.latest_load_for(time).min(deadline);
        for change in self.pending.range(self.indexed..) {
            if change.time > limit || change.effect.is_switch() {
                break;
            }
            self.indexed += 1;
            if let Some(placement) = placement_of(change) {
                fill_gaps(&mut self.upcoming_loads, &placement);
            }
        }
        self.upcoming_loads.find(address).ok().cloned()
    }

    /// The latest time at which code that runs at `time` may be logged.
    fn latest_load_for(&self, time: u64) -> u64 {
        if !self.has_exact_times {
            return u64::MAX;
        }
        // A replay tells of code that was there before, however late it comes. After a gap that code may have been
        // replaced.
        let start = match self.log.replayed_at() {
            Some(replay) if self.first_gap.is_none() => time.max(replay),
            _ => time,
        };
        start.saturating_add(LATE_LOAD_LIMIT)
    }

    pub(crate) fn into_findings(mut self) -> Vec<Finding> {
        let of_log = self.log.take_findings();
        let mut findings: Vec<_> = of_log.into_iter().map(|finding| finding.map(Problem::Log)).collect();
        let path = self.log.path();
        findings.extend(self.stray_moves.finding(path, Problem::StrayMoves));
        if self.has_future_times {
            findings.push(Finding::new(path, None, Problem::Clock(ClockProblem::DumpNotMonotonic)));
        }
        if let Some(gap) = self.first_gap {
            findings.push(Finding::new(path, gap.offset, Problem::Gap(gap.cause)));
        }
        if self.has_timed_out {
            findings.push(Finding::new(path, None, Problem::Buffered));
        }
        findings
    }
}

#[inline]
fn placement_of(change: &Change) -> Option<Placement> {
    let Effect::Load { start, function } = &change.effect else { return None };
    Some(Placement { function: Arc::clone(function), start: *start, time: change.time })
}

/// Adds the parts of a function at whose addresses `loads` has nothing.
fn fill_gaps(loads: &mut RangeMap<Placement>, placement: &Placement) {
    let Range { mut start, end } = placement.range();
    while start < end {
        match loads.find(start) {
            Ok((taken, _)) => start = taken.end,
            Err(gap) => loads.insert(start..gap.end.min(end), placement.clone(), |_| {}),
        }
    }
}

/// Removes the parts that [`fill_gaps`] has added for a function.
fn remove_function(loads: &mut RangeMap<Placement>, placement: &Placement) {
    let mut parts = Vec::new();
    for (part, other) in loads.overlapping(placement.range()) {
        if Arc::ptr_eq(&other.function, &placement.function) {
            parts.push(part.clone());
        }
    }
    for part in parts {
        loads.remove(part, |_| {});
    }
}
