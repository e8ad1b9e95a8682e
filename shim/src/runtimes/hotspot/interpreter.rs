//! The frames of HotSpot's interpreter, whose code has no prologue to derive rules from.

use jitperf_cfi::eh_frame::{Pointers, Program, Writer};
use jitperf_cfi::{Cfa, Frame, Saved};

use crate::sys::CPU;

/// The interpreter keeps a frame pointer, but it moves the return address to make room for locals. A compiled
/// caller needs its own stack pointer back, and that is kept in the word below the frame pointer.
pub(super) fn unwind_table(address: usize, size: usize) -> Vec<u8> {
    let fp = CPU.frame_pointer();
    let word = i32::from(CPU.word_size());
    let size = size as u32;
    let frame = Frame::new(Cfa::Indirect(fp, -word, 0))
        .with(fp, Saved::AtRegister(fp, 0))
        .with(CPU.return_address(), Saved::AtRegister(fp, word));

    let mut instructions = Vec::new();
    let mut program = Program::new(CPU, &mut instructions);
    program.row(0..size, &frame);
    program.finish(size);

    let mut table = Vec::new();
    let mut writer = Writer::new(&mut table, CPU, 0, Pointers::Absolute, false);
    writer.fde(address as u64, size, &instructions);
    writer.finish();
    table
}
