//! Reads an instruction's operands. They are numbered in Intel's order, so operand 0 is the destination.

use iced_x86::{Instruction, OpKind, Register};

use super::Decoder;
use crate::instruction::{InstructionEffect, Reg, SCRATCH};

/// On x86-64, the DWARF numbers of the first eight registers in the order of their encoding. For the other
/// registers, and on i686, the two numberings agree.
const DWARF_NUMBERS: [Reg; 8] = [0, 2, 1, 3, 7, 6, 4, 5];

/// A memory operand without an index or a segment.
pub(super) struct PlainMemory {
    pub(super) base: Reg,
    pub(super) offset: i32,
}

impl Decoder<'_> {
    /// The general register that `register` is part of.
    pub(super) fn containing_register(&self, register: Register) -> Option<Reg> {
        if !register.is_gpr() {
            return None;
        }
        let number = register.full_register().number();
        match DWARF_NUMBERS.get(number) {
            Some(&dwarf_number) if self.abi.word == 8 => Some(dwarf_number),
            _ => Some(number as Reg),
        }
    }

    /// The number of `register`, if it is a general register of the full width.
    pub(super) fn whole_register(&self, register: Register) -> Option<Reg> {
        if register.size() == self.abi.word as usize { self.containing_register(register) } else { None }
    }

    /// The operand, if it is a general register of the full width.
    pub(super) fn register_operand(&self, instruction: &Instruction, operand: u32) -> Option<Reg> {
        match instruction.op_kind(operand) {
            OpKind::Register => self.whole_register(instruction.op_register(operand)),
            _ => None,
        }
    }

    pub(super) fn memory_operand(&self, instruction: &Instruction, operand: u32) -> Option<PlainMemory> {
        let is_plain = instruction.op_kind(operand) == OpKind::Memory
            && instruction.memory_index() == Register::None
            && !matches!(instruction.segment_prefix(), Register::FS | Register::GS);
        if !is_plain {
            return None;
        }
        let base = self.whole_register(instruction.memory_base())?;
        Some(PlainMemory { base, offset: instruction.memory_displacement32() as i32 })
    }

    /// The register that holds the operand's value. An operand of another kind is first copied to [`SCRATCH`].
    pub(super) fn operand_in_register(
        &self,
        instruction: &Instruction,
        operand: u32,
        effects: &mut Vec<InstructionEffect>,
    ) -> Reg {
        if let Some(register) = self.register_operand(instruction, operand) {
            return register;
        }
        effects.push(self.copy_operand(SCRATCH, instruction, operand));
        SCRATCH
    }

    /// The effect that copies the operand's value to the register `to`.
    pub(super) fn copy_operand(&self, to: Reg, instruction: &Instruction, operand: u32) -> InstructionEffect {
        if let Some(from) = self.register_operand(instruction, operand) {
            InstructionEffect::Add { to, from, offset: 0 }
        } else if let Some(PlainMemory { base, offset }) = self.memory_operand(instruction, operand) {
            InstructionEffect::Load { to, base, offset }
        } else if let Some(value) = immediate_operand(instruction, operand) {
            InstructionEffect::Constant { to, value }
        } else if instruction.memory_index() != Register::None {
            InstructionEffect::LoadIndexed { to }
        } else {
            InstructionEffect::Clobber(to)
        }
    }
}

/// The operand, if it is an immediate that fits into 32 bits.
pub(super) fn immediate_operand(instruction: &Instruction, operand: u32) -> Option<i32> {
    let value = instruction.try_immediate(operand).ok()?;
    let is_wide = instruction.op_kind(operand) == OpKind::Immediate64;
    if is_wide { (value as i64).try_into().ok() } else { Some(value as i32) }
}
