//! Which logged function is at each address of a process.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::range_map::intersect;
use crate::{Placement, RangeMap, SECOND};

/// A compacting collector may log a move only after that of other code into the old place. So this many of the
/// functions that have been overwritten are remembered.
const MOST_OVERWRITTEN: usize = 1024;

#[derive(Default)]
pub(super) struct JitCode {
    /// What dumps have loaded.
    pub(super) loaded: RangeMap<Placement>,
    /// What perf maps have named. It counts only where nothing is loaded.
    pub(super) from_perf_maps: RangeMap<Placement>,
    /// Where loaded code has been unmapped. A perf map that is read later still has that code.
    unmapped: RangeMap<()>,
    /// The latest is last.
    overwritten: VecDeque<Placement>,
    /// It changes whenever an address that had a function may have got another.
    generation: u32,
}

impl JitCode {
    /// The code of a forked child.
    pub(super) fn inherited(&self) -> Self {
        Self { loaded: self.loaded.clone(), from_perf_maps: self.from_perf_maps.clone(), ..Self::default() }
    }

    pub(super) fn generation(&self) -> u32 {
        self.generation
    }

    pub(super) fn start_new_generation(&mut self) {
        self.generation += 1;
    }

    /// Returns whether the function overwrites another.
    #[inline(always)]
    pub(super) fn load(&mut self, placement: Placement) -> bool {
        let mut overwrites = false;
        self.loaded.insert(placement.range(), placement, |old| {
            overwrites = true;
            if self.overwritten.len() == MOST_OVERWRITTEN {
                self.overwritten.pop_front();
            }
            self.overwritten.push_back(old.clone());
        });
        if overwrites || !self.from_perf_maps.is_empty() {
            self.generation += 1;
        }
        overwrites
    }

    pub(super) fn add_from_perf_map(&mut self, placement: Placement) {
        if self.unmapped.get(placement.start).is_none() {
            self.from_perf_maps.insert(placement.range(), placement, |_| self.generation += 1);
        }
    }

    fn starting_at(&self, start: u64) -> Option<&Placement> {
        self.loaded.get(start).filter(|placement| placement.start == start)
    }

    /// The function that a move from this address refers to.
    pub(super) fn source_of_move(&self, from: u64, code_index: u64) -> Option<&Placement> {
        let present = self.starting_at(from);
        // Some producers number every function 0, so the index counts only if the address agrees.
        let mut candidates = present.into_iter().chain(self.overwritten.iter().rev());
        let by_index =
            candidates.find(|old| old.start == from && old.function.code_index() == Some(code_index));
        by_index.or(present)
    }

    /// Whether another dump has just said more about the same code.
    pub(super) fn has_better_description(&self, new: &Placement) -> bool {
        let Some(old) = self.starting_at(new.start) else { return false };
        if old.function.is_from_dump_of(&new.function) {
            return false;
        }
        // A name that comes much later is of a new function, even if that has the same bytes.
        if new.time.saturating_sub(old.time) >= SECOND && new.function.is_named() {
            return false;
        }
        let old_code = old.function.code();
        let new_code = new.function.code();
        let common_size = old_code.len().min(new_code.len());
        old_code[..common_size] == new_code[..common_size]
            && old.function.richness() > new.function.richness()
    }

    /// Forgets the function that starts at this address.
    pub(super) fn free(&mut self, start: u64) {
        if let Some(freed) = self.starting_at(start).cloned() {
            self.unload_if(freed.range(), |placement| Arc::ptr_eq(&placement.function, &freed.function));
        }
    }

    pub(super) fn unmap(&mut self, range: Range<u64>) {
        self.from_perf_maps.remove(range.clone(), |_| self.generation += 1);
        if self.unload_if(range.clone(), |_| true) {
            self.unmapped.insert(range, (), |_| {});
        }
    }

    /// Forgets the code that a dump has described. Returns whether there was any.
    pub(super) fn unload_all_from(&mut self, dump: &Path) -> bool {
        self.unload_if(0..u64::MAX, |placement| placement.is_from(dump))
    }

    /// Forgets the code in `range` for which `is_gone` holds. Returns whether there was any.
    fn unload_if(&mut self, range: Range<u64>, is_gone: impl Fn(&Placement) -> bool) -> bool {
        let mut gone = Vec::new();
        for (visible, placement) in self.loaded.overlapping(range.clone()) {
            if is_gone(placement) {
                gone.push(intersect(visible, &range));
            }
        }
        for part in &gone {
            self.loaded.remove(part.clone(), |_| self.generation += 1);
        }
        !gone.is_empty()
    }
}
