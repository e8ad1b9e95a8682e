//! A running process may log its code after the code has been sampled, or in a file that it has not announced.

use std::cell::RefCell;

use super::order::Wait;
use super::{END_OF_TIME, Engine};
use crate::backlog::Awaited;
use crate::feed::{Feed, LATE_LOAD_LIMIT};
use crate::{Process, Stack};

impl Engine {
    /// Looks for logs that no mapping has announced, at most once in a round. Returns whether the process has gained one.
    pub(super) fn find_further_logs(&mut self, pid: u32, time: u64) -> bool {
        let process = self.processes.get(pid);
        if process.last_search_for_logs == self.round.number {
            return false;
        }
        process.last_search_for_logs = self.round.number;
        let count_before = process.feeds.len();
        // A sink cannot find this out: by the time that the sample has waited for a name, the process may be gone.
        if count_before == 0 && !process.is_sandboxed {
            process.is_sandboxed = self.files.is_sandboxed(pid);
        }

        for log in self.files.find_unannounced_logs(pid, time) {
            self.processes.add_log(pid, time.saturating_sub(1), Feed::growing(log));
        }
        // The first function may run before its dump is announced, so every log of this address space is claimed.
        self.processes.claim_logs(pid, self.lookahead.next_end(pid).unwrap_or(u64::MAX));
        self.processes.get(pid).feeds.len() > count_before
    }

    /// Whether the process may yet log the code of the current stack, and the sample may wait for that.
    pub(super) fn waits_for_names(&mut self, pid: u32, time: u64, wait: Wait) -> bool {
        if self.round.now == END_OF_TIME || self.lookahead.next_end(pid).is_some() {
            return false;
        }
        let may_wait_for_log = self.may_wait(wait, Awaited::Log, time);
        let may_wait_for_name = self.may_wait(wait, Awaited::Name, time);
        let process = self.processes.get(pid);
        if let Some(feed) = buffered_log(process, &self.stack, time) {
            if !may_wait_for_log {
                feed.borrow_mut().has_timed_out = true;
            }
            may_wait_for_log
        } else if self.files.has_woken(pid) && !has_finished_replay(process, self.round.now) {
            let is_logged = |address| process.bytecode_at(address, time).is_some();
            may_wait_for_log
                && (self.stack.has_unlogged_code() || self.walks.has_unlogged_bytecode(is_logged))
        } else {
            may_wait_for_name && self.stack.has_unlogged_code()
        }
    }
}

/// A log of the process that matters to `stack`, and whose writer may still have records from before `time` in a buffer.
fn buffered_log<'a>(process: &'a Process, stack: &Stack, time: u64) -> Option<&'a RefCell<Feed>> {
    for shared in &process.feeds {
        let feed = shared.borrow();
        // Code that has a name may have been replaced, by a record that is still in the buffer.
        if feed.is_owned_by(process)
            && feed.is_behind(time)
            && (stack.has_unlogged_code() || stack.has_code_from(feed.log.path()))
        {
            return Some(shared);
        }
    }
    None
}

/// Whether a woken agent has had the time to log the code that the process already had.
fn has_finished_replay(process: &Process, now: u64) -> bool {
    let start = process.feeds.iter().filter_map(|feed| feed.borrow().log.replayed_at()).min();
    start.is_some_and(|start| now >= start.saturating_add(LATE_LOAD_LIMIT))
}
