//! The effects of the instructions that do not pass control.

use iced_x86::{Instruction, Mnemonic, OpAccess, Register};

use super::Decoder;
use super::operands::{PlainMemory, immediate_operand};
use crate::instruction::InstructionEffect::{self, *};
use crate::instruction::{Convention, Reg, SCRATCH};

/// How many of an instruction's written registers are looked at.
const MAX_WRITTEN_REGISTERS: usize = 8;

impl Decoder<'_> {
    pub(super) fn add_data_effects(
        &mut self,
        instruction: &Instruction,
        effects: &mut Vec<InstructionEffect>,
    ) {
        if self.add_stack_effects(instruction, effects) {
            return;
        }
        match self.tracked_move(instruction, effects) {
            Some(last_effect) => effects.push(last_effect),
            None => self.add_untracked_writes(instruction, effects),
        }
    }

    fn move_stack(&self, offset: i32) -> InstructionEffect {
        Add { to: self.abi.sp, from: self.abi.sp, offset }
    }

    pub(super) fn push(&self, from: Reg) -> [InstructionEffect; 2] {
        [Store { from, base: self.abi.sp, offset: -self.abi.word }, self.move_stack(-self.abi.word)]
    }

    fn pop(&self, to: Reg) -> [InstructionEffect; 2] {
        [Load { to, base: self.abi.sp, offset: 0 }, self.move_stack(self.abi.word)]
    }

    /// Handles the instructions that move the stack pointer without naming it. Returns false for any other.
    fn add_stack_effects(&self, instruction: &Instruction, effects: &mut Vec<InstructionEffect>) -> bool {
        let &Convention { sp, fp, word, .. } = self.abi;
        let increment = instruction.stack_pointer_increment();
        match instruction.mnemonic() {
            Mnemonic::Leave => {
                effects.push(Add { to: sp, from: fp, offset: 0 });
                effects.extend(self.pop(fp));
            }
            // The second immediate is the level of nesting.
            Mnemonic::Enter if instruction.immediate8_2nd() == 0 => {
                effects.extend(self.push(fp));
                effects.push(Add { to: fp, from: sp, offset: 0 });
                effects.push(self.move_stack(increment + word));
            }
            Mnemonic::Pushad => {
                for register in 0..8 {
                    effects.extend(self.push(register));
                }
            }
            Mnemonic::Popad => {
                for register in (0..8).rev() {
                    // The saved stack pointer is thrown away.
                    effects.extend(self.pop(if register == sp { SCRATCH } else { register }));
                }
            }
            Mnemonic::Push if increment == -word => {
                let from = self.operand_in_register(instruction, 0, effects);
                effects.extend(self.push(from));
            }
            Mnemonic::Pop if increment == word => match self.register_operand(instruction, 0) {
                Some(to) if to == sp => effects.push(Load { to, base: sp, offset: 0 }),
                Some(to) => effects.extend(self.pop(to)),
                None => {
                    effects.extend(self.pop(SCRATCH));
                    if let Some(PlainMemory { base, offset }) = self.memory_operand(instruction, 0) {
                        effects.push(Store { from: SCRATCH, base, offset });
                    }
                }
            },
            _ if increment != 0 => effects.push(self.move_stack(increment)),
            _ => return false,
        }
        true
    }

    /// Handles the instructions that can carry a saved register or a stack address from place to place.
    ///
    /// Returns the instruction's last effect, after appending any earlier ones. For an instruction or a form that is
    /// not tracked, it appends nothing and returns `None`. The functions that it calls do the same.
    fn tracked_move(
        &self,
        instruction: &Instruction,
        effects: &mut Vec<InstructionEffect>,
    ) -> Option<InstructionEffect> {
        match instruction.mnemonic() {
            Mnemonic::Mov => self.mov(instruction),
            Mnemonic::Lea => self.lea(instruction, effects),
            Mnemonic::Add => self.add_multiple(instruction, 1, effects),
            Mnemonic::Sub => self.add_multiple(instruction, -1, effects),
            Mnemonic::Xchg => self.xchg(instruction, effects),
            Mnemonic::Cmp => self.cmp(instruction),
            _ => None,
        }
    }

    fn mov(&self, instruction: &Instruction) -> Option<InstructionEffect> {
        if let Some(to) = self.register_operand(instruction, 0) {
            return Some(self.copy_operand(to, instruction, 1));
        }
        if let Some(PlainMemory { base, offset }) = self.memory_operand(instruction, 0) {
            return Some(Store { from: self.register_operand(instruction, 1)?, base, offset });
        }
        // On x86-64, a write to a 32-bit register clears the upper half, so a small constant sets the whole register.
        if !instruction.op0_register().is_gpr32() {
            return None;
        }
        let to = self.containing_register(instruction.op0_register())?;
        let value = immediate_operand(instruction, 1).filter(|value| *value >= 0)?;
        Some(Constant { to, value })
    }

    fn lea(
        &self,
        instruction: &Instruction,
        effects: &mut Vec<InstructionEffect>,
    ) -> Option<InstructionEffect> {
        let to = self.register_operand(instruction, 0)?;
        if instruction.is_ip_rel_memory_operand() {
            return Some(CodeAddress { to, offset: self.offset_of(instruction.ip_rel_memory_address())? });
        }
        if let Some(PlainMemory { base, offset }) = self.memory_operand(instruction, 1) {
            return Some(Add { to, from: base, offset });
        }
        let base = self.whole_register(instruction.memory_base())?;
        let index = self.whole_register(instruction.memory_index())?;
        effects.push(Add { to: SCRATCH, from: base, offset: instruction.memory_displacement32() as i32 });
        Some(AddScaled { to, left: SCRATCH, right: index, factor: instruction.memory_index_scale() as i8 })
    }

    /// Adds `factor` times the second operand to the first.
    fn add_multiple(
        &self,
        instruction: &Instruction,
        factor: i8,
        effects: &mut Vec<InstructionEffect>,
    ) -> Option<InstructionEffect> {
        let to = self.register_operand(instruction, 0)?;
        if let Some(value) = immediate_operand(instruction, 1) {
            return Some(Add { to, from: to, offset: value.checked_mul(factor.into())? });
        }
        let right = self.operand_in_register(instruction, 1, effects);
        Some(AddScaled { to, left: to, right, factor })
    }

    fn xchg(
        &self,
        instruction: &Instruction,
        effects: &mut Vec<InstructionEffect>,
    ) -> Option<InstructionEffect> {
        let second = self.register_operand(instruction, 1)?;
        effects.push(self.copy_operand(SCRATCH, instruction, 0));
        if let Some(first) = self.register_operand(instruction, 0) {
            effects.push(Add { to: first, from: second, offset: 0 });
        } else if let Some(PlainMemory { base, offset }) = self.memory_operand(instruction, 0) {
            effects.push(Store { from: second, base, offset });
        }
        Some(Add { to: second, from: SCRATCH, offset: 0 })
    }

    fn cmp(&self, instruction: &Instruction) -> Option<InstructionEffect> {
        let first = self.register_operand(instruction, 0)?;
        let second = self.register_operand(instruction, 1)?;
        if first == self.abi.sp {
            Some(CompareStack(second))
        } else if second == self.abi.sp {
            Some(CompareStack(first))
        } else {
            None
        }
    }

    /// Makes whatever the instruction writes unknown.
    fn add_untracked_writes(&mut self, instruction: &Instruction, effects: &mut Vec<InstructionEffect>) {
        // The registers are copied out because `info` borrows the decoder.
        let mut written = [Register::None; MAX_WRITTEN_REGISTERS];
        let info = self.info.info(instruction);
        let writes = info.used_registers().iter().filter(|used| {
            used.register().is_gpr() && !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
        });
        for (register, used) in written.iter_mut().zip(writes) {
            *register = used.register();
        }
        // A change in place does not count, since fences and stack probes add zero to a word on the stack.
        if info.op0_access() == OpAccess::Write
            && let Some(PlainMemory { base, offset }) = self.memory_operand(instruction, 0)
        {
            effects.push(Overwrite { base, offset, size: instruction.memory_size().size() as u16 });
        }
        for register in written {
            let Some(register) = self.containing_register(register) else { break };
            effects.push(Clobber(register));
        }
    }
}
