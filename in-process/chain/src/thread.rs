//! The thread whose frames are read, and the search of its native stack for a VM's root.

use std::ops::ControlFlow;

use jitperf_sampler::{SampleMoment, SampledThread, now};

use crate::Memory;

/// No more of a stack is searched.
const LONGEST_SEARCH: u64 = 256 << 10;
/// After a search in vain, the next waits so many times as long as that one took. So a thread that runs no interpreter
/// loses at most 5% of its time.
const PAUSE_FACTOR: u64 = 20;

/// It lasts from one walk of the thread to the next, unless another thread takes its place.
#[derive(Clone, Copy, Default)]
pub struct Thread {
    pub(crate) id: SampledThread,
    /// Tells the program that the thread ran from a later one.
    pub(crate) vm_found_at: u64,
    /// Where the thread stands now. After a walk, the time is that of the walk's end.
    pub(crate) moment: SampleMoment,
    next_search: u64,
    /// What the VM wants to remember of its last search, or zeros.
    pub root: u64,
    pub stack_top: u64,
}

impl Thread {
    pub(crate) fn new(id: SampledThread, vm_found_at: u64) -> Self {
        Self { id, vm_found_at, ..Self::default() }
    }

    pub fn stack_pointer(&self) -> u64 {
        self.moment.stack_pointer
    }

    /// Visits the words on the stack that may point to a structure on the heap, from the stack pointer up to `end`.
    /// Returns the address at which the search has ended.
    pub fn search_stack(
        &self,
        memory: &mut Memory,
        end: u64,
        mut visit: impl FnMut(&mut Memory, u64) -> ControlFlow<()>,
    ) -> u64 {
        let start = self.stack_pointer().next_multiple_of(8);
        let end = end.min(start.saturating_add(LONGEST_SEARCH));
        for address in (start..end).step_by(8) {
            let Some(word) = memory.word(address, 0) else { return address };
            let is_candidate = word.is_multiple_of(8) && !(start..address).contains(&word);
            if is_candidate && visit(memory, word).is_break() {
                return address;
            }
        }
        end
    }

    /// Runs a search of the whole stack, unless the last one has found nothing a moment ago.
    pub fn search_sparingly<T>(&mut self, search: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = now();
        if start < self.next_search {
            return None;
        }
        let found = search(self);
        if found.is_none() {
            self.next_search = start + PAUSE_FACTOR * (now() - start);
        }
        found
    }
}
