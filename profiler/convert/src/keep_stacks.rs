//! What perf's own unwinders need in order to walk through densely packed JIT code.
//!
//! They read a function's unwind tables through a mapping. Other code lies straight after the function, so each
//! function gets an image of its own, whose tables are mapped at an address that the recording leaves free.

use std::cmp::Reverse;
use std::ops::Range;

use jitperf_cfi::{Cpu, Frame, Rules};
use jitperf_code::JitFunction;
use jitperf_engine::recorded::Survey;
use jitperf_engine::{Backing, Placement};
use jitperf_genelf::{LayoutStyle, MAX_SPAN};

use crate::grouping::plan_for_one;
use crate::image::{ImageKind, ImagePlan, MachineCode};

/// Anonymous memory that is larger than this, and not executable, counts as merely reserved.
const RESERVATION_SIZE: u64 = 64 << 20;

/// The addresses at which a mapping of unwind tables would hide something that perf needs, or would be hidden.
pub(crate) struct UsedAddresses(Vec<UsedRange>);

struct UsedRange {
    range: Range<u64>,
    /// After this time, tables may be mapped over the range.
    until: u64,
}

impl UsedAddresses {
    pub(crate) fn new(survey: &Survey) -> Self {
        let mut used = Vec::new();
        for mapping in &survey.mappings {
            // Runtimes reserve gigabytes beside their code. Tables may go there once the reservation has been made.
            let is_reservation = mapping.backing == Backing::Memory
                && !mapping.executable
                && mapping.range.end - mapping.range.start > RESERVATION_SIZE;
            let until = if is_reservation { mapping.time } else { u64::MAX };
            used.push(UsedRange { range: mapping.range.clone(), until });
        }
        Self(used)
    }

    fn add(&mut self, range: Range<u64>) {
        self.0.push(UsedRange { range, until: u64::MAX });
    }

    /// Plans an image for each function, with its tables at an address that is free from `time` on. If there is no such
    /// address near the function, the image is an ordinary one.
    pub(crate) fn plan(&mut self, mut functions: Vec<&Placement>, time: u64) -> Vec<ImagePlan> {
        functions.sort_by_key(|placement| placement.start);
        for placement in &functions {
            self.add(placement.range());
        }
        let mut free_space = self.free_space(time);
        let mut plans = Vec::new();
        for placement in functions {
            let mut plan = plan_for_one(placement);
            let size = size_of_tables(placement);
            if let Some(address) = free_space.take(placement, size) {
                self.add(address..address + size);
                plan.kind = ImageKind::InPlaceWithTables(address);
            }
            plans.push(plan);
        }
        plans
    }

    fn free_space(&self, time: u64) -> FreeSpace {
        let still_used = self.0.iter().filter(|used| used.until >= time);
        let mut used: Vec<_> = still_used.map(|used| used.range.clone()).collect();
        used.sort_unstable_by_key(|range| Reverse(range.start));
        FreeSpace { used, next: 0 }
    }
}

/// The size does not depend on where the tables go, so a trial at any address finds it.
fn size_of_tables(placement: &Placement) -> u64 {
    let trial = ImagePlan { kind: ImageKind::InPlaceWithTables(placement.start), ..plan_for_one(placement) };
    trial.build(MachineCode::Included).map_or(0, |elf| elf.tables.end - elf.tables.start)
}

/// Hands out free addresses in ascending order.
struct FreeSpace {
    /// The used ranges that have not been passed yet, in descending order of their starts.
    used: Vec<Range<u64>>,
    /// No lower address is free.
    next: u64,
}

impl FreeSpace {
    /// Finds room for a function's tables. Functions must come in ascending order.
    fn take(&mut self, placement: &Placement, size: u64) -> Option<u64> {
        // libunwind subtracts each mapping's offset from its address, and takes the lowest result for the file's base.
        let lowest =
            placement.start.checked_add(LayoutStyle::tables_offset(placement.function.size.into()))?;
        self.next = self.next.max(lowest);
        loop {
            // The tables keep their alignment relative to the code.
            let start = self.next.checked_add(placement.start.wrapping_sub(self.next) % 16)?;
            let end = start.checked_add(size)?;
            match self.used.pop_if(|range| range.start < end) {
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

/// The function's rules, with the frame pointer wherever it has none. jitperf's unwinder tries the frame pointer by
/// itself, but perf's would stop there.
pub(crate) fn rules_without_gaps(function: &JitFunction) -> Rules {
    let mut filled = Rules::default();
    let Some(cpu) = Cpu::from_elf_machine(function.machine().into()) else { return filled };
    let fallback = Frame::with_frame_pointer(cpu);
    // `push` takes only the part of a range that lies beyond the rows so far.
    for (range, frame) in function.rules().rows() {
        filled.push(0..range.start, &fallback);
        filled.push(range.clone(), frame);
    }
    filled.push(0..function.size, &fallback);
    filled
}
