//! What perf's own unwinders need in order to walk through packed JIT code.

use std::ops::Range;

use jitperf_cfi::{Cpu, Frame, Rules};
use jitperf_genelf::{Layout, MAX_SPAN};

use super::uses::Use;
use crate::jit::Placement;
use crate::mapped_file::Backing;
use crate::processes::Processes;

/// Hands out addresses at which a mapping of unwind tables hides nothing that perf needs, and is not hidden.
pub(super) struct FreeSpace {
    /// In descending order of their starts.
    taken: Vec<Range<u64>>,
    next: u64,
}

impl FreeSpace {
    pub(super) fn new(processes: &Processes, uses: &[(Use, u64)]) -> Self {
        // Runtimes reserve gigabytes beside their code. Data that was mapped before any sample is fair game.
        let first_use = uses.iter().map(|&(_, time)| time).min().unwrap_or(0);
        let needed = processes.mappings().map(|(_, mapping)| mapping).filter(|mapping| {
            let is_reservation = processes.files[mapping.file].backing == Backing::Memory
                && mapping.range.end - mapping.range.start > 64 << 20;
            mapping.executable || mapping.time >= first_use || !is_reservation
        });
        let mut taken: Vec<_> = needed
            .map(|mapping| mapping.range.clone())
            .chain(uses.iter().map(|(used, _)| used.start..used.end))
            .collect();
        taken.sort_unstable_by_key(|range| std::cmp::Reverse(range.start));
        Self { taken, next: 0 }
    }

    /// Room for a function's tables. Functions must come in ascending order.
    pub(super) fn take(&mut self, function: &Placement, size: u64) -> Option<u64> {
        // libunwind takes the lowest of a file's mappings, each less its offset, for the file's base.
        self.next = self.next.max(function.start.checked_add(Layout::tables_offset(function.size.into()))?);
        loop {
            // The tables keep their alignment relative to the code.
            let start = self.next.checked_add(function.start.wrapping_sub(self.next) % 16)?;
            let end = start.checked_add(size)?;
            match self.taken.pop_if(|range| range.start < end) {
                Some(range) => self.next = self.next.max(range.end),
                None if start - function.start > MAX_SPAN => return None,
                None => {
                    self.next = end;
                    return Some(start);
                }
            }
        }
    }
}

/// perf would stop at code without a rule, where jitperf's own unwinder tries the frame pointer.
pub(super) fn fill_gaps(rules: &Rules, machine: u16, size: u32) -> Rules {
    let mut filled = Rules::default();
    if let Some(fallback) = Cpu::from_elf_machine(machine.into()).map(Frame::with_frame_pointer) {
        for (range, frame) in rules.rows() {
            filled.push(0..range.start, &fallback);
            filled.push(range.clone(), frame);
        }
        filled.push(0..size, &fallback);
    }
    filled
}
