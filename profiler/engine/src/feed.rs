//! A dump or a perf map, as the changes that are still to be applied to its process.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use jitdump_format::Logging;
use jitperf_code::{Change, CodeLog, Effect, Tally};

use crate::{ClockProblem, Finding, Placement, Problem, ProcessId, RangeMap, SECOND};

/// Some runtimes log a function only after it has begun to run. This is how much later it may be.
pub(crate) const GRACE: u64 = SECOND;

pub(crate) struct Feed {
    pub(crate) log: Box<dyn CodeLog>,
    /// The process that writes it. Forked children share the feed, since they may go on writing.
    pub(crate) owner: Option<(u32, ProcessId)>,
    /// In order of time.
    pending: VecDeque<Change>,
    /// The first pending load at each address. Few samples need it, so it has only the first `indexed` changes.
    upcoming: RangeMap<Placement>,
    indexed: usize,
    /// Whether the times are on the recording's clock, and not just brought close to it.
    pub(crate) has_exact_times: bool,
    /// The round in which it was last read. `None` if it has been read to its end.
    read_in: Option<u64>,
    /// The time of the last change that has been read.
    latest: u64,
    /// How many functions have been read while it grew.
    pub(crate) functions: u64,
    pub(crate) stray_moves: Tally,
    pub(crate) was_given_up_on: bool,
    has_future_times: bool,
    /// The first gap in logging that cost names, and its offset.
    pub(crate) gap: Option<(Logging, u64)>,
}

impl Feed {
    pub(crate) fn growing(log: Box<dyn CodeLog>) -> Self {
        Self { read_in: Some(0), ..Self::finished(log, Vec::new(), true) }
    }

    pub(crate) fn finished(log: Box<dyn CodeLog>, changes: Vec<Change>, has_exact_times: bool) -> Self {
        let mut feed = Self {
            log,
            owner: None,
            pending: VecDeque::new(),
            upcoming: RangeMap::default(),
            indexed: 0,
            has_exact_times,
            read_in: None,
            latest: 0,
            functions: 0,
            stray_moves: Tally::default(),
            was_given_up_on: false,
            has_future_times: false,
            gap: None,
        };
        feed.add(changes);
        feed
    }

    pub(crate) fn is_dump(&self) -> bool {
        self.log.pid().is_some()
    }

    /// Reads what is new, once in a round. `now` is a time that has passed.
    pub(crate) fn read(&mut self, round: u64, now: u64, is_last: bool) {
        if self.read_in.is_none_or(|last| last == round && !is_last) {
            return;
        }
        self.read_in = (!is_last).then_some(round);
        let mut changes = self.log.read(is_last);
        for change in &mut changes {
            self.functions += u64::from(change.effect.is_function());
            // On another clock, all that is known of a record's time is that it has come by now.
            if change.time > now.saturating_add(60 * SECOND) {
                (change.time, self.has_future_times) = (0, true);
            }
            self.latest = self.latest.max(change.time);
        }
        self.add(changes);
    }

    fn add(&mut self, mut changes: Vec<Change>) {
        sort(&mut changes);
        if self.pending.is_empty() { self.pending = changes.into() } else { self.pending.extend(changes) }
    }

    /// Whether records from before `time` may still be in the writer's buffer.
    pub(crate) fn is_behind(&self, time: u64) -> bool {
        self.read_in.is_some() && self.log.is_behind() && self.latest < time
    }

    #[inline]
    pub(crate) fn next_time(&self) -> u64 {
        self.pending.front().map_or(u64::MAX, |change| change.time)
    }

    /// The changes up to `time`, which stay pending.
    pub(crate) fn peek_until(&self, time: u64) -> impl Iterator<Item = &Change> {
        self.pending.iter().take_while(move |change| change.time <= time)
    }

    /// The next change, if it is due by `time`.
    #[inline]
    pub(crate) fn next_until(&mut self, time: u64) -> Option<Change> {
        let change = self.pending.pop_front_if(|change| change.time <= time)?;
        if self.indexed > 0 {
            self.indexed -= 1;
            if let Some(placement) = placement_of(&change) {
                let is_own = |(_, other): &&(_, Placement)| Arc::ptr_eq(&other.function, &placement.function);
                let parts: Vec<_> = self
                    .upcoming
                    .overlapping(placement.range())
                    .filter(is_own)
                    .map(|it| it.0.clone())
                    .collect();
                parts.into_iter().for_each(|part| self.upcoming.remove(part, |_| {}));
            }
        }
        if self.pending.capacity() > 1024 + 4 * self.pending.len() {
            self.pending.shrink_to_fit();
        }
        Some(change)
    }

    /// The load that will soon come for code that runs at `time`, if it comes by `latest`.
    pub(crate) fn upcoming(
        &mut self,
        address: u64,
        time: u64,
        latest: u64,
    ) -> Option<(Range<u64>, Placement)> {
        // A replay tells of code that was there before, however late it comes. After a gap it may have been replaced.
        let time = time.max(self.log.replayed_at().filter(|_| self.gap.is_none()).unwrap_or(0));
        let limit = if self.has_exact_times { time.saturating_add(GRACE) } else { u64::MAX };
        let is_due = |change: &&Change| change.time <= limit.min(latest) && !change.effect.is_switch();
        for change in self.pending.range(self.indexed..).take_while(is_due) {
            self.indexed += 1;
            let Some(placement) = placement_of(change) else { continue };
            let Range { mut start, end } = placement.range();
            while start < end {
                match self.upcoming.find(start) {
                    Ok((taken, _)) => start = taken.end,
                    Err(gap) => self.upcoming.insert(start..gap.end.min(end), placement.clone(), |_| {}),
                }
            }
        }
        self.upcoming.find(address).ok().cloned()
    }

    pub(crate) fn into_findings(mut self) -> Vec<Finding> {
        let of_log = self.log.take_findings().into_iter().map(|finding| finding.map(Problem::Log));
        let path = self.log.path();
        let own = [
            self.stray_moves.finding(path, Problem::StrayMoves),
            self.has_future_times
                .then(|| Finding::new(path, None, Problem::Clock(ClockProblem::DumpNotMonotonic))),
            self.gap.map(|(cause, offset)| Finding::new(path, offset, Problem::Gap(cause))),
            self.was_given_up_on.then(|| Finding::new(path, None, Problem::Buffered)),
        ];
        of_log.chain(own.into_iter().flatten()).collect()
    }
}

fn sort(changes: &mut [Change]) {
    if !changes.is_sorted_by_key(|change| change.time) {
        changes.sort_by_key(|change| change.time);
    }
}

fn placement_of(change: &Change) -> Option<Placement> {
    let Effect::Load { start, function } = &change.effect else { return None };
    Some(Placement { function: Arc::clone(function), start: *start, time: change.time })
}
