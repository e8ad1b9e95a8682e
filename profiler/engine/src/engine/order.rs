//! Moves records from the queue through the backlog, so that those of each process stay in order of time.

use jitperf_perf_data::Event;

use super::{END_OF_TIME, Engine};
use crate::Sink;
use crate::backlog::Awaited;
use crate::lifecycle::address_space_ended_by;
use crate::queue::Queued;

/// Whether a sample that lacks something may wait for it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wait {
    UntilTimeout,
    Never,
}

/// What has become of a record that was due.
pub(super) enum Application {
    Done,
    /// The record is a sample of this process, and has to be tried again in a later round.
    Waits {
        pid: u32,
    },
}

impl Engine {
    pub(super) fn pop_due(&mut self) -> Option<Queued> {
        let horizon = self.round.now;
        let is_due = self.queue.peek()?.record.time < horizon || horizon == END_OF_TIME;
        if is_due { self.queue.pop() } else { None }
    }

    /// Applies a record that has become due. It goes into the backlog if it waits, or if its process does.
    pub(super) fn apply_or_hold_back(&mut self, queued: Queued, wait: Wait, sink: &mut dyn Sink) {
        if !self.backlog.is_empty() {
            let event = self.settings.schema.event(&queued.record);
            if let Some(pid) = pid_of(&event)
                && self.backlog.is_waiting(pid)
            {
                if address_space_ended_by(&event).is_none() {
                    self.backlog.push_back(pid, queued);
                    return;
                }
                // Nothing more will come for an address space that has ended.
                self.resume(pid, Wait::Never, sink);
            }
        }
        if let Application::Waits { pid } = self.apply(&queued, wait, sink) {
            self.backlog.push_back(pid, queued);
        }
    }

    /// Gives up waiting for as many samples as it takes.
    pub(super) fn keep_backlog_within_limit(&mut self, wait: Wait, sink: &mut dyn Sink) {
        while let Some(pid) = self.backlog.pid_to_give_up_on() {
            self.apply_first_of_backlog(pid, Wait::Never, sink);
            self.resume(pid, wait, sink);
        }
    }

    /// Applies the backlog of a process, up to the first sample that still waits.
    pub(super) fn resume(&mut self, pid: u32, wait: Wait, sink: &mut dyn Sink) {
        while self.apply_first_of_backlog(pid, wait, sink) {}
    }

    /// Returns false if the process has no record in the backlog, or if its first record still waits.
    fn apply_first_of_backlog(&mut self, pid: u32, wait: Wait, sink: &mut dyn Sink) -> bool {
        let Some(queued) = self.backlog.pop_front(pid) else { return false };
        match self.apply(&queued, wait, sink) {
            Application::Done => true,
            Application::Waits { .. } => {
                self.backlog.push_front(pid, queued);
                false
            }
        }
    }

    /// Whether a sample that was taken at `time` may still wait for `awaited`.
    pub(super) fn may_wait(&self, wait: Wait, awaited: Awaited, time: u64) -> bool {
        wait == Wait::UntilTimeout && self.round.now.saturating_sub(time) < self.backlog.timeout(awaited)
    }
}

/// The process whose earlier records must be applied before this event.
fn pid_of(event: &Event<'_>) -> Option<u32> {
    match event {
        Event::Sample(sample) => Some(sample.pid),
        Event::DeferredChain(chain) => Some(chain.pid),
        Event::Mmap(mmap) => Some(mmap.pid),
        Event::Comm { pid, .. } => Some(*pid),
        Event::Fork { child: task, .. } | Event::Exit(task) => Some(task.pid),
        _ => None,
    }
}
