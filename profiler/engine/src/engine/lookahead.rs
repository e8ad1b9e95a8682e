//! What the queued records tell about samples that are due before them.

use jitperf_perf_data::{Event, Sample};
use rustc_hash::FxHashMap;

use crate::lifecycle::address_space_ended_by;

#[derive(Default)]
pub(super) struct Lookahead {
    /// By pid, the times at which its address spaces end. No list is empty.
    ends: FxHashMap<u32, Vec<u64>>,
    /// The parts in user space of call chains, leaf first.
    deferred_chains: FxHashMap<ChainKey, Vec<u64>>,
}

#[derive(PartialEq, Eq, Hash)]
struct ChainKey {
    tid: u32,
    cookie: u64,
}

impl Lookahead {
    pub(super) fn note_queued(&mut self, event: &Event<'_>, time: u64) {
        if let Some(pid) = address_space_ended_by(event) {
            self.ends.entry(pid).or_default().push(time);
        }
        if let Event::DeferredChain(chain) = event {
            let key = ChainKey { tid: chain.tid, cookie: chain.cookie };
            self.deferred_chains.insert(key, chain.addresses().collect());
        }
    }

    pub(super) fn note_applied(&mut self, event: &Event<'_>, time: u64) {
        if let Some(pid) = address_space_ended_by(event)
            && let Some(ends) = self.ends.get_mut(&pid)
        {
            ends.retain(|&end| end > time);
            if ends.is_empty() {
                self.ends.remove(&pid);
            }
        }
        if let Event::DeferredChain(chain) = event {
            self.deferred_chains.remove(&ChainKey { tid: chain.tid, cookie: chain.cookie });
        }
    }

    /// When the present address space of this pid ends, if the record of that has arrived.
    pub(super) fn next_end(&self, pid: u32) -> Option<u64> {
        self.ends.get(&pid)?.iter().copied().min()
    }

    /// The part of a sample's call chain that the kernel has put into a later record. It is empty for most samples.
    /// `None` if that record has not arrived.
    pub(super) fn deferred_chain(&self, sample: &Sample<'_>) -> Option<Vec<u64>> {
        match sample.deferred_cookie() {
            Some(cookie) => self.deferred_chains.get(&ChainKey { tid: sample.tid, cookie }).cloned(),
            None => Some(Vec::new()),
        }
    }
}
