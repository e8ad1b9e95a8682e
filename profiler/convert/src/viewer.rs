//! What a viewer will believe to be mapped in a process, and so which mappings a sample still needs.
//!
//! A mapping is added just before the first sample that needs it, and covers only what is visible then. That
//! one rule handles reuse, moves, forks, later `mprotect`s and dumps on another clock.

use std::ops::Range;
use std::rc::Rc;

use jitperf_code::ModuleId;
use jitperf_engine::{Location, Placement, ProcessId, RangeMap, Thread};
use rustc_hash::FxHashSet;

use crate::images::key;

/// Where and when a record is added.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Insertion {
    /// How many bytes of the batch come before it.
    pub(crate) position: usize,
    pub(crate) time: u64,
}

/// Part of a function that has to be mapped where it ran.
pub(crate) struct Need {
    pub(crate) at: Insertion,
    pub(crate) process: ProcessId,
    pub(crate) leader: Rc<Thread>,
    pub(crate) range: Range<u64>,
    pub(crate) placement: Placement,
    /// The serial number of the recorded mapping that it lies on.
    pub(crate) underneath: Option<u64>,
    /// Whether other code has been sampled at these addresses.
    pub(crate) replaces: bool,
    /// Whether the mapping may come sooner than it is needed.
    pub(crate) may_come_early: bool,
}

/// A function's mapping. A later one of the kernel's hides it, which shows as another mapping underneath.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Shown {
    function: (ModuleId, u64),
    underneath: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Viewer {
    shown: RangeMap<Shown>,
    has_nameless_code: bool,
    /// How many of the process's runtimes have a marker in the recording.
    pub(crate) marked_runtimes: usize,
    /// The shelves that have been mapped.
    pub(crate) shelves: FxHashSet<u64>,
    /// The mappings that have been repeated with the path of a copy, by serial number and address.
    pub(crate) copies: FxHashSet<(u64, u64)>,
}

fn underneath(location: &Location) -> Option<u64> {
    location.mapping.as_ref().map(|mapping| mapping.serial)
}

impl Viewer {
    #[inline]
    pub(crate) fn shows(&self, location: &Location, placement: &Placement) -> bool {
        self.shown.get(location.address)
            == Some(&Shown { function: key(placement), underneath: underneath(location) })
    }

    /// Takes note of a mapping of `range`, which is needed `at` that point.
    pub(crate) fn show(
        &mut self,
        (location, placement): (&Location, &Placement),
        range: Range<u64>,
        (process, leader): (ProcessId, &Rc<Thread>),
        at: Insertion,
    ) -> Need {
        let (shown, mut replaces) =
            (Shown { function: key(placement), underneath: underneath(location) }, false);
        self.shown.insert(range.clone(), shown, |old| replaces |= old.function != shown.function);
        let (leader, placement, may_come_early) =
            (Rc::clone(leader), placement.clone(), !replaces && !self.has_nameless_code);
        Need { at, process, leader, range, placement, underneath: shown.underneath, replaces, may_come_early }
    }

    /// For code that has no name: the range of a function that is gone, but would lend it one.
    pub(crate) fn stale_around(&mut self, location: &Location) -> Option<Range<u64>> {
        self.has_nameless_code |= location.is_unlogged();
        let (range, _) = self
            .shown
            .find(location.address)
            .ok()
            .filter(|it| it.1.underneath == underneath(location))?
            .clone();
        self.hide(range.clone());
        Some(range)
    }

    pub(crate) fn hide(&mut self, range: Range<u64>) {
        self.shown.remove(range, |_| {});
    }
}
