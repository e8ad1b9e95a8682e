//! The registers of one frame, and the step from them to the caller's.
//!
//! framehop would be the natural library, but it has no i686, and tracks too few registers for signal
//! frames and realigned stacks. It also falls back to frame pointers without saying so.

use jitperf_cfi::{Cfa, Frame, Register, Saved};

use super::{End, Rule};
use crate::arch::Arch;
use crate::perf_data::UserState;

#[derive(Clone, Copy)]
struct Registers {
    values: [u64; Frame::REGISTERS],
    /// One bit for each value that is known.
    known: u32,
}

impl Registers {
    fn get(&self, register: Register) -> Result<u64, End> {
        let value = self.values.get(usize::from(register.0)).filter(|_| self.known >> register.0 & 1 == 1);
        value.copied().ok_or(End::Lost)
    }

    fn set(&mut self, register: Register, value: Option<u64>) {
        self.values[usize::from(register.0)] = value.unwrap_or(0);
        self.known = self.known & !(1 << register.0) | u32::from(value.is_some()) << register.0;
    }
}

#[derive(Clone, Copy)]
pub(super) struct MachineState<'a> {
    pub(super) arch: &'static Arch,
    pub(super) pc: u64,
    registers: Registers,
    /// The copy of the stack, and the address of its first byte.
    stack: &'a [u8],
    stack_start: u64,
    /// Whether this frame was stopped by a sample or a signal, and not by making a call.
    is_innermost: bool,
    /// False if the stack pointer was only estimated from a frame pointer.
    exact_stack_pointer: bool,
}

impl<'a> MachineState<'a> {
    pub(super) fn new(arch: &'static Arch, user: &UserState<'a>) -> Option<Self> {
        let word = |number| Some(user.register(number)? & u64::MAX >> (64 - 8 * arch.cpu.word_size()));
        let mut registers = Registers { values: [0; Frame::REGISTERS], known: 0 };
        (0..)
            .zip(arch.kernel_registers)
            .for_each(|(dwarf, &kernel)| registers.set(Register(dwarf), word(kernel)));
        let (pc, stack_start) = (word(arch.kernel_pc)?, registers.get(arch.cpu.stack_pointer()).ok()?);
        Some(Self {
            arch,
            pc,
            registers,
            stack: user.stack,
            stack_start,
            is_innermost: true,
            exact_stack_pointer: true,
        })
    }

    /// The caller's state, by the frame pointer if there is no rule.
    pub(super) fn caller(&self, rule: Option<&Rule>) -> Result<Self, End> {
        if let Some(rule) = rule {
            return self.follow(rule);
        }
        let cpu = self.arch.cpu;
        let frame_pointer = self.registers.get(cpu.frame_pointer())?;
        // No stack is larger than this, so a value further off is data and not a frame that was cut off.
        let believable = self.registers.get(cpu.stack_pointer())?..self.stack_start.saturating_add(8 << 20);
        if !believable.contains(&frame_pointer) || frame_pointer % u64::from(cpu.word_size()) != 0 {
            return Err(End::Lost);
        }
        let caller = self.follow(&Rule::call(cpu, Frame::with_frame_pointer(cpu)))?;
        Ok(Self { exact_stack_pointer: self.arch.frame_record_is_topmost, ..caller })
    }

    fn follow(&self, rule: &Rule) -> Result<Self, End> {
        let cpu = self.arch.cpu;
        if rule.caller == Saved::Lost {
            return Err(End::Root);
        }
        let (cfa, stack_pointer) = (self.cfa(&rule.frame)?, self.registers.get(cpu.stack_pointer())?);
        // Only a function that has called nothing can have no frame. A signal may come from another stack.
        if !rule.is_signal && (cfa < stack_pointer || (cfa == stack_pointer && !self.is_innermost)) {
            return Err(End::Lost);
        }
        let pc = match rule.caller {
            Saved::Unchanged if !self.is_innermost => return Err(End::Lost),
            saved => self.recover(cpu.return_address(), saved, cfa)?,
        };
        let mut caller = self.registers;
        for (register, saved) in rule.frame.saved() {
            caller.set(register, self.recover(register, saved, cfa).ok());
        }
        caller.set(cpu.stack_pointer(), Some(cfa));
        Ok(Self { pc, registers: caller, is_innermost: rule.is_signal, exact_stack_pointer: true, ..*self })
    }

    fn cfa(&self, frame: &Frame) -> Result<u64, End> {
        let cpu = self.arch.cpu;
        match (frame.cfa, frame.get(cpu.frame_pointer())) {
            // The frame pointer points at where its old value is saved, which places the frame.
            (Cfa::Offset(base, _), saved) if base == cpu.stack_pointer() && !self.exact_stack_pointer => {
                let Saved::AtCfa(offset) = saved else { return Err(End::Lost) };
                self.address(cpu.frame_pointer(), offset.saturating_neg())
            }
            (Cfa::Offset(base, offset), _) => self.address(base, offset),
            (Cfa::Indirect(base, offset, addend), _) => {
                Ok(self.read(self.address(base, offset)?)?.wrapping_add_signed(addend.into()))
            }
            _ => Err(End::Lost),
        }
    }

    fn recover(&self, register: Register, saved: Saved, cfa: u64) -> Result<u64, End> {
        let slot = match saved {
            Saved::Unchanged => return self.registers.get(register),
            Saved::InRegister(other) => return self.registers.get(other),
            Saved::AtCfa(offset) => cfa.wrapping_add_signed(offset.into()),
            Saved::AtRegister(base, offset) => self.address(base, offset)?,
            _ => return Err(End::Lost),
        };
        // Compilers leave a rule in place after the `pop`, when the register holds the value again.
        if self.is_innermost && slot < self.stack_start {
            self.registers.get(register)
        } else {
            self.read(slot)
        }
    }

    fn address(&self, base: Register, offset: i32) -> Result<u64, End> {
        Ok(self.registers.get(base)?.wrapping_add_signed(offset.into()))
    }

    fn read(&self, address: u64) -> Result<u64, End> {
        let offset = address
            .checked_sub(self.stack_start)
            .and_then(|offset| u32::try_from(offset).ok())
            .ok_or(End::Lost)?;
        let bytes = self.stack.get(offset as usize..).unwrap_or_default();
        let word = match self.arch.cpu.word_size() {
            4 => bytes.first_chunk().map(|word| u32::from_le_bytes(*word).into()),
            _ => bytes.first_chunk().map(|word| u64::from_le_bytes(*word)),
        };
        word.ok_or(End::Cut { stack_pointer: self.stack_start })
    }
}
