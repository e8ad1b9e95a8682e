//! Finds the instructions that build and take down the frame record of `x29` and `x30`.

use std::ops::Range;

use super::{FP, LR};
use crate::steps::StepSink;
use crate::{Error, Step};

/// Room for other saves and a stack check before the frame pointer is set.
const PROLOGUE_WINDOW: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Instruction {
    /// Stores the frame record at `sp + at`, once the stack has grown by `grow`.
    StoreRecord {
        grow: u32,
        at: u32,
    },
    /// Loads the frame record from `sp + at`; then the stack shrinks by `shrink`.
    LoadRecord {
        at: u32,
        shrink: u32,
    },
    SetFramePointer(u32),
    Grow(u32),
    Shrink(u32),
    ToggleSigning,
    /// A return or an unconditional branch.
    Leave,
    Other,
}

fn decode(word: u32) -> Instruction {
    use Instruction::*;
    let signed = |shift: u32, bits: u32| ((word << (32 - shift - bits)) as i32) >> (32 - bits);
    let pair_scale = if word & 1 << 26 == 0 { 4 << (word >> 31) } else { 4 << (word >> 30) };
    let pair_offset = signed(15, 7) * pair_scale;
    let immediate = (word >> 10 & 0xfff) << (12 * (word >> 22 & 1));
    let moves_stack = |by: i32| if by < 0 { Grow(by.unsigned_abs()) } else { Shrink(by as u32) };
    match word {
        _ if word & 0xffc0_7fff == 0xa980_7bfd && pair_offset < 0 => {
            StoreRecord { grow: -pair_offset as u32, at: 0 }
        }
        _ if word & 0xffe0_7fff == 0xa900_7bfd => StoreRecord { grow: 0, at: pair_offset as u32 },
        _ if word & 0xffe0_7fff == 0xa8c0_7bfd => LoadRecord { at: 0, shrink: pair_offset as u32 },
        _ if word & 0xffe0_7fff == 0xa940_7bfd => LoadRecord { at: pair_offset as u32, shrink: 0 },
        _ if word & 0xff80_03ff == 0x9100_03fd => SetFramePointer(immediate),
        _ if word & 0xff80_03ff == 0xd100_03ff => Grow(immediate),
        _ if word & 0xff80_03ff == 0x9100_03ff => Shrink(immediate),
        // Any other pair, then any single register, stored or loaded at `sp` with writeback.
        _ if word & 0x3a80_03e0 == 0x2880_03e0 => moves_stack(pair_offset),
        _ if word & 0x3b20_07e0 == 0x3800_07e0 => moves_stack(signed(12, 9)),
        0xd503_233f | 0xd503_237f | 0xd503_23bf | 0xd503_23ff => ToggleSigning,
        _ if word & 0xfc00_0000 == 0x1400_0000 || word & 0xfebf_f000 == 0xd61f_0000 => Leave,
        _ => Other,
    }
}

pub(super) fn steps(code: &[u8], step: &mut StepSink<'_>) -> Result<bool, Error> {
    use Instruction::*;
    // Each instruction, with the offset of the next.
    let mut instructions =
        (4..=code.len() as u32).step_by(4).map(|end| (end, decode(word_at(code, end - 4))));
    let mut ahead = instructions.clone().take(PROLOGUE_WINDOW).map(|(_, instruction)| instruction);
    if !(ahead.any(|next| matches!(next, StoreRecord { .. }))
        && ahead.any(|next| matches!(next, SetFramePointer(_))))
    {
        return Ok(false);
    }

    // How far the frame record lies above the frame pointer.
    let mut record_at = 0;
    for (offset, instruction) in instructions.by_ref() {
        match instruction {
            StoreRecord { grow, at } => {
                record_at = at;
                for taken in [Step::Alloc(grow), Step::Save(FP, at), Step::Save(LR, at + 8)] {
                    step(offset, taken)?;
                }
            }
            SetFramePointer(at) => {
                record_at = record_at.saturating_sub(at);
                step(offset, Step::SetFramePointer(at))?;
                step(offset, Step::Remember)?;
                break;
            }
            Grow(bytes) => step(offset, Step::Alloc(bytes))?,
            Shrink(bytes) => step(offset, Step::Free(bytes))?,
            ToggleSigning => step(offset, Step::ToggleSigning)?,
            LoadRecord { .. } | Leave | Other => {}
        }
    }

    let mut in_epilogue = false;
    for (offset, instruction) in instructions {
        match instruction {
            LoadRecord { at, shrink } if !in_epilogue => {
                in_epilogue = true;
                let stack = Step::ResetStack(at.saturating_sub(record_at));
                for taken in [stack, Step::Restore(FP), Step::Restore(LR), Step::Free(shrink)] {
                    step(offset, taken)?;
                }
            }
            // A tail call may also drop its caller's arguments, which is beyond this frame.
            Shrink(bytes) if in_epilogue => step(offset, Step::Free(bytes)).unwrap_or(()),
            ToggleSigning if in_epilogue => step(offset, Step::ToggleSigning)?,
            Leave if in_epilogue => {
                in_epilogue = false;
                step(offset, Step::Recall)?;
            }
            _ => {}
        }
    }
    Ok(true)
}

pub(super) fn next_return(code: &[u8], within: Range<u32>) -> Option<Range<u32>> {
    const RET: u32 = 0xd65f_03c0;
    let mut starts = (within.start.next_multiple_of(4)..within.end.saturating_sub(3)).step_by(4);
    starts.find(|&start| word_at(code, start) == RET).map(|start| start..start + 4)
}

fn word_at(code: &[u8], offset: u32) -> u32 {
    code.get(offset as usize..).and_then(<[_]>::first_chunk).map_or(0, |word| u32::from_le_bytes(*word))
}
