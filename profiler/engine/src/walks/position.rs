//! Takes the innermost frame's position from the register in which the dispatch loop keeps it.
//!
//! Which register that is depends on the compiler, so it is learned. Others may point into the bytecode too, at its start
//! or at the head of a loop. The position is the one that has the most different values there.

use jitperf_cfi::{Frame, Register};
use jitperf_code::ModuleId;
use jitperf_sampler::ChainStyle;
use rustc_hash::FxHashMap;

use super::frames::WalkedFrames;
use crate::Stack;

/// A machine with more builds of interpreters than this starts to learn anew.
const MOST_BINARIES: usize = 1000;

/// By the binary that has the dispatch loop.
#[derive(Default)]
pub(super) struct PositionRegisters(FxHashMap<ModuleId, [RegisterRecord; Frame::REGISTERS]>);

#[derive(Clone, Copy, Default)]
struct RegisterRecord {
    last_value: u64,
    /// How often the register has pointed into the bytecode, and elsewhere than the time before.
    votes: u64,
}

impl PositionRegisters {
    /// Corrects the innermost frame by the registers of the dispatch loop at `depth`, which runs it.
    pub(super) fn correct(
        &mut self,
        walked: &mut WalkedFrames,
        style: ChainStyle,
        stack: &Stack,
        depth: usize,
    ) -> Option<()> {
        let (module, _) = stack.frames[depth].module()?;
        if self.0.len() >= MOST_BINARIES {
            self.0.clear();
        }
        let records = self.0.entry(module.id()).or_insert([RegisterRecord::default(); _]);
        let frame = walked.frames[walked.frames_of(0)].first()?;
        // Many loops keep the bounds of the bytecode in registers, so those prove nothing.
        let inner_offset =
            |value| frame.offset_of(value).filter(|&offset| offset != 0 && offset != frame.code.size);
        for (register, value) in stack.registers_at(depth) {
            let record = &mut records[usize::from(register.0)];
            if inner_offset(value).is_some() && value != record.last_value {
                *record = RegisterRecord { last_value: value, votes: record.votes + 1 };
            }
        }

        let most_votes = records.iter().map(|record| record.votes).max().filter(|&votes| votes > 0)?;
        let is_leading =
            |&(register, _): &(Register, u64)| records[usize::from(register.0)].votes == most_votes;
        let mut values = stack.registers_at(depth).filter(is_leading).map(|(_, value)| value);
        let position = values.next()?;
        let line_of = |value| Some(frame.line_at(frame.offset_of(value)?, style));
        if values.any(|other| line_of(other) != line_of(position)) {
            return None;
        }

        if let Some(offset) = frame.offset_of(position) {
            walked.frames[0].offset = Some(offset);
        } else if walked.frames_of(0).len() > 1 && walked.frames[1].is_at(position) {
            // The loop is still in the caller, so the innermost frame may hold what an earlier call has left there.
            walked.remove_innermost();
        }
        Some(())
    }
}
