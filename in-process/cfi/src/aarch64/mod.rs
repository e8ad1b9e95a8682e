//! The registers of aarch64.

mod frame_pointer;

use crate::cpu::Abi;
use crate::{Cfa, Frame, Register};

/// `x0` to `x30`.
pub const fn x(number: u16) -> Register {
    Register(number)
}

/// The frame pointer, `x29`.
pub const FP: Register = x(29);
/// The link register, `x30`.
pub const LR: Register = x(30);
/// The stack pointer.
pub const SP: Register = Register(31);

pub(crate) const ABI: Abi = Abi {
    elf_machine: 183,
    word_size: 8,
    push_size: 16,
    stack_pointer: SP,
    frame_pointer: FP,
    return_address: LR,
    entry: Frame::new(Cfa::Offset(SP, 0)),
    frame_pointer_steps: frame_pointer::steps,
    next_return: frame_pointer::next_return,
};
