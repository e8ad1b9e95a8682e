//! Gives each log to its process, and applies its changes as that process's time goes by.

use std::cell::RefCell;
use std::rc::Rc;

use jitdump_format::Logging;
use jitperf_code::{Change, Effect};
use jitperf_perf_data::Task;

use super::Processes;
use crate::backlog::Backlog;
use crate::feed::{EngineRound, Feed, FeedOwner, LoggingGap, SharedFeed};
use crate::{Mapping, Process};

pub(super) struct UnclaimedLog {
    /// The log belongs to the address space that has its pid just after this time.
    since: u64,
    pub(super) feed: Feed,
}

pub(crate) struct TimedMapping {
    pub(crate) time: u64,
    pub(crate) mapping: Mapping,
}

/// Something that a waiting parent did before its fork, and that has not been applied to the parent yet.
enum MissedStep {
    Mapping(TimedMapping),
    Change { change: Change, feed: SharedFeed },
}

impl MissedStep {
    fn time(&self) -> u64 {
        match self {
            Self::Mapping(mapping) => mapping.time,
            Self::Change { change, .. } => change.time,
        }
    }

    fn apply_to(self, child: &mut Process) {
        match self {
            Self::Mapping(TimedMapping { mapping, .. }) => {
                let mapping = child.original_of(&mapping).unwrap_or(mapping);
                child.map(mapping);
            }
            Self::Change { change, feed } => {
                if matches!(change.effect, Effect::Logging { change, .. } if starts_gap(change)) {
                    child.unload_all_from(feed.borrow().log.path());
                } else {
                    // A stray move is reported when the parent gets to it.
                    let _ = child.apply(change);
                }
            }
        }
    }
}

impl Processes {
    /// Adds a log for whichever process has this pid just after `time`.
    pub(crate) fn add_log(&mut self, pid: u32, time: u64, feed: Feed) {
        self.unclaimed_logs.entry(pid).or_default().push(UnclaimedLog { since: time, feed });
    }

    /// Gives the process the logs that it has had since before `time`.
    pub(crate) fn claim_logs(&mut self, pid: u32, time: u64) {
        let Some(mut logs) = self.unclaimed_logs.remove(&pid) else { return };
        for UnclaimedLog { mut feed, .. } in logs.extract_if(.., |log| log.since < time) {
            let process = self.get(pid);
            feed.owner = Some(FeedOwner { pid, id: process.id });
            process.feeds.push(Rc::new(RefCell::new(feed)));
        }
        if !logs.is_empty() {
            self.unclaimed_logs.insert(pid, logs);
        }
    }

    /// Applies what the process has logged up to `time`.
    #[inline]
    pub(crate) fn apply_logs(&mut self, pid: u32, time: u64, round: EngineRound, backlog: &Backlog) {
        if !self.unclaimed_logs.is_empty() {
            self.claim_logs(pid, time);
        }
        let mut feeds = match self.by_pid.get(&pid) {
            Some(process) if process.has_logs() => process.feeds.clone(),
            _ => return,
        };
        // A forked child shares its parent's logs, and must not take a parent that waits past its sample.
        feeds.retain(|feed| {
            feed.borrow().owner.is_none_or(|owner| owner.pid == pid || !backlog.is_waiting(owner.pid))
        });
        for feed in &feeds {
            feed.borrow_mut().read_new(round);
        }
        // Two logs may describe one address, so their changes are merged by time.
        while let Some(shared) = feeds.iter().min_by_key(|feed| feed.borrow().next_time()) {
            let mut feed = shared.borrow_mut();
            let Some(change) = feed.pop_due(time) else { break };
            self.apply_change(change, &mut feed, shared);
        }
    }

    /// `feed` is the content of `shared`, and `change` has come from it.
    /// It runs for every function of a dump, and is inlined to save copies of the change.
    #[inline(always)]
    fn apply_change(&mut self, change: Change, feed: &mut Feed, shared: &SharedFeed) {
        let Some(process) = self.writer_of(&change, feed, shared) else { return };
        match change.effect {
            Effect::Logging { change: Logging::Continued, .. } => {
                process.feeds.retain(|other| !Rc::ptr_eq(other, shared));
                self.superseded_logs.push(Rc::clone(shared));
            }
            Effect::Logging { change: cause, offset } if starts_gap(cause) => {
                let has_lost_names = process.unload_all_from(feed.log.path());
                // It is no fault that an agent goes back to sleep when its profiler leaves.
                if has_lost_names && cause != Logging::Slept {
                    feed.first_gap.get_or_insert(LoggingGap { cause, offset });
                }
            }
            _ => {
                if let Err(stray) = process.apply(change) {
                    feed.stray_moves.add(stray.offset);
                }
            }
        }
    }

    /// The process that has logged a change, if it is still there.
    #[inline]
    fn writer_of(&mut self, change: &Change, feed: &Feed, shared: &SharedFeed) -> Option<&mut Process> {
        // A forked child may go on writing to its parent's dump.
        let shares_feed = |process: &Process| process.feeds.iter().any(|other| Rc::ptr_eq(other, shared));
        if feed.log.pid() != Some(change.pid) && self.by_pid.get(&change.pid).is_some_and(shares_feed) {
            return self.by_pid.get_mut(&change.pid);
        }
        let owner = feed.owner?;
        self.by_pid.get_mut(&owner.pid).filter(|process| process.id == owner.id)
    }

    /// As [`Processes::fork`], for a parent that stands at the time of its waiting sample. The child starts from there,
    /// and catches up to `time` alone. `mappings` are those that the parent has made in between.
    pub(crate) fn fork_from_waiting_parent(
        &mut self,
        child: Task,
        parent: Task,
        mappings: Vec<TimedMapping>,
        time: u64,
        round: EngineRound,
    ) {
        self.claim_logs(parent.pid, time);
        self.fork(child, parent);
        let child = self.get(child.pid);

        let mut steps = Vec::new();
        for shared in &child.feeds {
            let mut feed = shared.borrow_mut();
            if feed.owner.is_some_and(|owner| owner.pid == parent.pid) {
                feed.read_new(round);
                for change in feed.peek_due(time) {
                    steps.push(MissedStep::Change { change: change.clone(), feed: Rc::clone(shared) });
                }
            }
        }
        steps.extend(mappings.into_iter().map(MissedStep::Mapping));
        steps.sort_by_key(MissedStep::time);
        for step in steps {
            step.apply_to(child);
        }
    }
}

/// Whether logging stops here. While nothing is logged, any code may be replaced.
fn starts_gap(change: Logging) -> bool {
    !matches!(change, Logging::Woken | Logging::Replaying | Logging::Resumed | Logging::Continued)
}
