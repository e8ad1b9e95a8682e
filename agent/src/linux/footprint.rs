//! Roughly where code has been logged.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

const PAGE: u64 = 4096;
/// Code that is no further than this from a region joins it.
const NEAR: u64 = 64 << 10;

/// A few regions that cover all logged code, and that only grow. Only the holder of the session's lock adds to
/// them, and anyone may look.
#[derive(Default)]
pub(crate) struct Footprint {
    /// An unused one ends at 0.
    regions: [(AtomicU64, AtomicU64); 16],
    last_used: AtomicUsize,
}

impl Footprint {
    #[inline]
    pub(crate) fn add(&self, code: Range<u64>) {
        let last = self.region(self.last_used.load(Relaxed));
        if code.start < last.start || code.end > last.end {
            self.grow(code.start / PAGE * PAGE..code.end.checked_next_multiple_of(PAGE).unwrap_or(u64::MAX));
        }
    }

    #[cold]
    fn grow(&self, pages: Range<u64>) {
        let distance = |&index: &usize| match self.region(index) {
            Range { end: 0, .. } => NEAR + 1,
            region => region.start.saturating_sub(pages.end).max(pages.start.saturating_sub(region.end)),
        };
        let index = (0..self.regions.len()).min_by_key(distance).unwrap_or(0);
        let old = Some(self.region(index)).filter(|region| region.end != 0).unwrap_or(pages.clone());
        self.regions[index].0.store(old.start.min(pages.start), Relaxed);
        self.regions[index].1.store(old.end.max(pages.end), Relaxed);
        self.last_used.store(index, Relaxed);
    }

    pub(crate) fn overlaps(&self, range: &Range<u64>) -> bool {
        let mut regions = (0..self.regions.len()).map(|index| self.region(index));
        regions.any(|region| region.start.max(range.start) < region.end.min(range.end))
    }

    #[inline]
    fn region(&self, index: usize) -> Range<u64> {
        let (start, end) = &self.regions[index % self.regions.len()];
        start.load(Relaxed)..end.load(Relaxed)
    }
}

impl Clone for Footprint {
    fn clone(&self) -> Self {
        let copy = |index| self.region(index);
        let regions = std::array::from_fn(|index| (copy(index).start.into(), copy(index).end.into()));
        Self { regions, last_used: 0.into() }
    }
}
