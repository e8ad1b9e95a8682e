//! What a viewer that reads the output will believe to be mapped in a process. It tells which mappings a sample lacks.

use std::ops::Range;

use jitperf_engine::{Location, Mapping, Placement, RangeMap};
use rustc_hash::FxHashSet;

use crate::in_place::PlacementKey;

/// A function that has been mapped in place.
#[derive(Clone, Copy, PartialEq, Eq)]
struct ShownFunction {
    function: PlacementKey,
    /// The recorded mapping that the function lay in. If another lies there now, it has hidden the function's mapping.
    underneath: Option<u64>,
}

impl ShownFunction {
    #[inline]
    fn new(location: &Location, placement: &Placement) -> Self {
        Self { function: PlacementKey::of(placement), underneath: underneath(location) }
    }
}

/// The serial number of the recorded mapping at `location`.
pub(crate) fn underneath(location: &Location) -> Option<u64> {
    location.mapping.as_ref().map(|mapping| mapping.serial)
}

#[derive(Default)]
pub(crate) struct ViewerState {
    functions: RangeMap<ShownFunction>,
    has_nameless_code: bool,
    /// How many of the process's runtimes have a marker in the recording.
    pub(crate) marked_runtimes: usize,
    /// The numbers of the synthetic images that have been mapped.
    synthetic_images: FxHashSet<usize>,
    /// The serial number and the address of each mapping that has been repeated with the path of a copy.
    copies: FxHashSet<(u64, u64)>,
}

impl ViewerState {
    /// Whether the viewer already finds this function at `location`.
    #[inline]
    pub(crate) fn shows(&self, location: &Location, placement: &Placement) -> bool {
        self.functions.get(location.address) == Some(&ShownFunction::new(location, placement))
    }

    /// Notes that `range` of a function is mapped. Returns whether the mapping replaces another function's.
    pub(crate) fn show(&mut self, location: &Location, placement: &Placement, range: Range<u64>) -> bool {
        let shown = ShownFunction::new(location, placement);
        let mut replaces_code = false;
        self.functions.insert(range, shown, |old| replaces_code |= old.function != shown.function);
        replaces_code
    }

    /// Notes that a synthetic image is mapped. Returns false if it was mapped before.
    #[inline]
    pub(crate) fn show_synthetic_image(&mut self, number: usize) -> bool {
        self.synthetic_images.insert(number)
    }

    /// Notes that a binary's copy is mapped over `range` of `mapping`. Returns false if it was mapped before.
    pub(crate) fn show_copy(&mut self, mapping: &Mapping, range: &Range<u64>) -> bool {
        let is_new = self.copies.insert((mapping.serial, range.start));
        if is_new {
            self.functions.remove(range.clone(), |_| {});
        }
        is_new
    }

    /// Whether generated code without a name has been sampled. A mapping that came early could lend it a wrong name.
    pub(crate) fn has_nameless_code(&self) -> bool {
        self.has_nameless_code
    }

    /// Notes a sample in code without a name. If the viewer still has a function there, forgets that function and
    /// returns its range.
    pub(crate) fn take_stale_function(&mut self, location: &Location) -> Option<Range<u64>> {
        self.has_nameless_code |= location.is_unlogged();
        let (range, shown) = self.functions.find(location.address).ok()?.clone();
        if shown.underneath != underneath(location) {
            return None;
        }
        self.functions.remove(range.clone(), |_| {});
        Some(range)
    }
}
