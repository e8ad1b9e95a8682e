//! What perf's own unwinders need in order to walk through packed JIT code.

use std::ops::Range;

use jitperf_cfi::{Cpu, Frame, Rules};
use jitperf_engine::recorded::Survey;
use jitperf_engine::{Backing, Placement};
use jitperf_genelf::{Layout, MAX_SPAN};

/// The addresses at which a mapping of unwind tables would hide something that perf needs, or be hidden.
pub(crate) struct Taken(Vec<(Range<u64>, u64)>);

impl Taken {
    pub(crate) fn new(survey: &Survey) -> Self {
        // Runtimes reserve gigabytes beside their code. Such a range is fair game from the time that it is made.
        let ranges = survey.mappings.iter().map(|mapping| {
            let is_reservation = mapping.backing == Backing::Memory
                && !mapping.executable
                && mapping.range.end - mapping.range.start > 64 << 20;
            (mapping.range.clone(), if is_reservation { mapping.time } else { u64::MAX })
        });
        Self(ranges.collect())
    }

    pub(crate) fn add(&mut self, range: Range<u64>) {
        self.0.push((range, u64::MAX));
    }

    /// What is free from `time` on.
    pub(crate) fn free_space(&self, time: u64) -> FreeSpace {
        let mut taken: Vec<_> =
            self.0.iter().filter(|(_, until)| *until >= time).map(|it| it.0.clone()).collect();
        taken.sort_unstable_by_key(|range| std::cmp::Reverse(range.start));
        FreeSpace { taken, next: 0 }
    }
}

pub(crate) struct FreeSpace {
    /// In descending order of their starts.
    taken: Vec<Range<u64>>,
    next: u64,
}

impl FreeSpace {
    /// Room for a function's tables. Functions must come in ascending order.
    pub(crate) fn take(&mut self, placement: &Placement, size: u64) -> Option<u64> {
        // libunwind takes the lowest of a file's mappings, each less its offset, for the file's base.
        self.next = self
            .next
            .max(placement.start.checked_add(Layout::tables_offset(placement.function.size.into()))?);
        loop {
            // The tables keep their alignment relative to the code.
            let start = self.next.checked_add(placement.start.wrapping_sub(self.next) % 16)?;
            let end = start.checked_add(size)?;
            match self.taken.pop_if(|range| range.start < end) {
                Some(range) => self.next = self.next.max(range.end),
                None if start - placement.start > MAX_SPAN => return None,
                None => {
                    self.next = end;
                    return Some(start);
                }
            }
        }
    }
}

/// perf would stop at code without a rule, where jitperf's own unwinder tries the frame pointer.
pub(crate) fn fill_gaps(rules: &Rules, machine: u16, size: u32) -> Rules {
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
