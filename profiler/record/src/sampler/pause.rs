//! Pauses the inherited events while every thread has events of its own. A second timer would double the cost.

use jitperf_engine::SECOND;
use jitperf_perf_data::Event;
use rustc_hash::FxHashSet;

/// A new thread goes unsampled until we hear of it. So a program that has just started one is not paused.
const QUIET: u64 = SECOND;

pub(super) struct Pause {
    /// False once the threads are no longer known for sure, or if the inherited events have other work.
    is_possible: bool,
    threads: FxHashSet<u32>,
    last_start: u64,
    is_on: bool,
}

impl Pause {
    pub(super) fn new(is_possible: bool, threads: &[u32]) -> Self {
        let threads = threads.iter().copied().filter(|&tid| tid != 0).collect();
        Self { is_possible, threads, last_start: 0, is_on: false }
    }

    pub(super) fn observe(&mut self, event: &Event<'_>, time: u64) {
        match *event {
            Event::Fork { child, .. } => {
                self.threads.insert(child.tid);
                self.last_start = time;
            }
            Event::Comm { tid, is_exec: true, .. } => _ = self.threads.insert(tid),
            Event::Exit(task) => _ = self.threads.remove(&task.tid),
            Event::Lost(_) => self.is_possible = false,
            _ => {}
        }
    }

    /// Whether to pause or to go on, if that is to change.
    pub(super) fn change(&mut self, now: u64, has_own_events: impl Fn(u32) -> bool) -> Option<bool> {
        let is_quiet = self.is_possible && !self.threads.is_empty() && now > self.last_start + QUIET;
        let is_wanted = is_quiet && self.threads.iter().all(|&tid| has_own_events(tid));
        (std::mem::replace(&mut self.is_on, is_wanted) != is_wanted).then_some(is_wanted)
    }
}
