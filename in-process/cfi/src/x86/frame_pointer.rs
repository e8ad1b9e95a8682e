//! Finds `push rbp; mov rbp, rsp` and `pop rbp; ret` by their bytes, with no disassembler.

use std::ops::Range;

use crate::steps::StepSink;
use crate::{Error, Register, Step};

const PUSH_BP: u8 = 0x55;
const POP_BP: u8 = 0x5d;
const LEAVE: u8 = 0xc9;
const RET: u8 = 0xc3;
const RET_AND_POP: u8 = 0xc2;
/// The two encodings of `mov ebp, esp`.
const MOV_BP_SP: [&[u8]; 2] = [b"\x89\xe5", b"\x8b\xec"];
/// Room for an `endbr64` and a stack check before the prologue.
const PROLOGUE_WINDOW: usize = 64;

pub(super) fn steps(code: &[u8], rex: &[u8], bp: Register, step: &mut StepSink<'_>) -> Result<bool, Error> {
    let sets_frame_pointer = |bytes: &[u8]| {
        bytes.strip_prefix(rex).is_some_and(|rest| MOV_BP_SP.iter().any(|mov| rest.starts_with(mov)))
    };
    let Some(push) = (0..code.len().min(PROLOGUE_WINDOW))
        .find(|&at| code[at] == PUSH_BP && sets_frame_pointer(&code[at + 1..]))
    else {
        return Ok(false);
    };
    let body = push + 1 + rex.len() + 2;
    step(push as u32 + 1, Step::Push(bp))?;
    step(body as u32, Step::SetFramePointer(0))?;
    step(body as u32, Step::Remember)?;

    let mut rest = body as u32..code.len() as u32;
    while let Some(ret) = next_return(code, rest.clone()) {
        step(ret.start, Step::Pop(bp))?;
        step(ret.end, Step::Recall)?;
        rest.start = ret.end;
    }
    Ok(true)
}

/// A match inside a longer instruction is harmless, since it is of one byte, at which no instruction starts.
pub(super) fn next_return(code: &[u8], within: Range<u32>) -> Option<Range<u32>> {
    let stretch = code.get(within.start as usize..within.end as usize)?;
    let ret = memchr::memchr2_iter(RET, RET_AND_POP, stretch)
        .map(|at| within.start as usize + at)
        .find(|&ret| matches!(code[..ret].last(), Some(&(POP_BP | LEAVE))))?;
    Some(ret as u32..ret as u32 + 1)
}
