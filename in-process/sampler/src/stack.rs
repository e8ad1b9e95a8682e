//! Sends a copy of a thread's stack, which may be longer than any one message.

use crate::message::{self, STACK_PIECE};
use crate::{Lane, SampleMoment};

/// The most bytes of stack that are copied.
pub const LONGEST_STACK: usize = 1 << 20;
/// The most bytes of stack that surely fit into one of perf's samples, whose size has 16 bits.
pub const STACK_IN_A_SAMPLE: usize = 0xfff8 - 512;
/// A message has less than 64 KiB.
const PIECE_SIZE: usize = STACK_IN_A_SAMPLE;

/// A part of the stack that a thread had at `time`. The pieces of one copy follow one another in one lane.
#[derive(Clone, Copy)]
pub struct StackPiece<'a> {
    pub tid: u32,
    pub time: u64,
    /// How far above the stack pointer the piece starts.
    pub offset: u64,
    pub bytes: &'a [u8],
}

impl<'a> StackPiece<'a> {
    pub fn parse(message: &'a [u8]) -> Option<Self> {
        let ([tid, time, offset], bytes) = message::fields(message, STACK_PIECE)?;
        Some(Self { tid: tid as u32, time, offset, bytes })
    }
}

/// Sends `size` bytes from the stack pointer of a thread that stands still, or as many as can be read.
pub fn send_stack(lane: &mut Lane<'_>, tid: u32, moment: SampleMoment, size: usize) -> Option<()> {
    for offset in (0..size).step_by(PIECE_SIZE) {
        let address = moment.stack_pointer.checked_add(offset as u64)?;
        let wanted = PIECE_SIZE.min(size - offset);
        if lane.send_memory(STACK_PIECE, &[tid.into(), moment.time, offset as u64], tid, address, wanted)?
            < wanted
        {
            break;
        }
    }
    Some(())
}
