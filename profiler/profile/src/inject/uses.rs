//! Which JIT code the samples need mapped, and from when.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::jit::Placement;
use crate::perf_data::Sample;
use crate::timeline::Occupant;
use crate::unwind::{Code, End, Site, Unwinder};

/// Part of a function, as one process saw it over one recorded mapping.
///
/// A viewer lets each later mapping hide what it covers, so a new one underneath makes a new use.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Use {
    pub(super) process: usize,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) placement: Placement,
    pub(super) underneath: Option<u32>,
}

/// Each use, with the time of its first sample.
pub(super) struct Uses {
    first_times: FxHashMap<Use, u64>,
    whole_functions: bool,
}

impl Uses {
    /// perf's own unwinders find a file's base only from a mapping at offset 0, and need `whole_functions`.
    pub(super) fn new(whole_functions: bool) -> Self {
        Self { first_times: FxHashMap::default(), whole_functions }
    }

    pub(super) fn note(&mut self, sample: &Sample<'_>, unwinder: &mut Unwinder<'_>) {
        let Unwinder { stack, sites, .. } = unwinder;
        let Some(process) = stack.process else { return };
        stack.frames.iter().for_each(|site| self.add(process, site, sample.time));
        // Viewers look up the addresses that stay as recorded just as they are.
        let recorded = sample
            .chain()
            .filter(|_| stack.end == End::NotUnwound)
            .chain(sample.ip)
            .map(|(_, address)| address);
        for address in recorded.chain(sample.branch_addresses()) {
            self.add(process, &sites.get(Some(process), address, sample.time), sample.time);
        }
    }

    fn add(&mut self, process: usize, site: &Site<'_>, time: u64) {
        if let Code::Jit(hit) = &site.code {
            let underneath = site.mapping.map(|mapping| mapping.serial);
            let Range { start, end } =
                if self.whole_functions { hit.placement.range() } else { hit.cell.clone() };
            let key = Use { process, start, end, placement: *hit.placement, underneath };
            self.first_times.entry(key).and_modify(|first| *first = time.min(*first)).or_insert(time);
        }
    }

    /// By process, then by address.
    pub(super) fn into_sorted(self) -> Vec<(Use, u64)> {
        let mut uses: Vec<_> = self.first_times.into_iter().collect();
        uses.sort_unstable();
        uses
    }
}
