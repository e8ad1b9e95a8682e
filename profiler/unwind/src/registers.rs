//! The registers of one frame, and the step from them to the caller's.

use jitperf_cfi::{Cfa, Frame, Register, Saved};

use crate::{Arch, End, Memory, Rule};

/// No stack is larger than this.
const LARGEST_STACK: u64 = 8 << 20;

/// Where a frame is in its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeAddress {
    /// It was stopped here, by a sample or a signal.
    Instruction(u64),
    /// It has made a call, which returns here.
    Return(u64),
}

impl CodeAddress {
    /// An address inside the instruction that is under way. A call may be the last of its function.
    #[inline]
    pub fn inside(self) -> u64 {
        match self {
            Self::Instruction(address) => address,
            Self::Return(address) => address.wrapping_sub(1),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Registers {
    pub arch: &'static Arch,
    pub pc: CodeAddress,
    values: [u64; Frame::REGISTERS],
    /// One bit for each value that is known.
    known: u32,
    /// False if the stack pointer was only estimated from a frame pointer.
    exact_stack_pointer: bool,
}

impl Registers {
    /// `register` gives a value by the kernel's number for it.
    pub fn sampled(arch: &'static Arch, register: impl Fn(u8) -> Option<u64>) -> Option<Self> {
        let word = |number| Some(register(number)? & u64::MAX >> (64 - 8 * arch.cpu.word_size()));
        let pc = CodeAddress::Instruction(word(arch.kernel_pc)?);
        let mut registers = Self { arch, pc, values: [0; _], known: 0, exact_stack_pointer: true };
        (0..)
            .zip(arch.kernel_registers)
            .for_each(|(dwarf, &kernel)| registers.set(Register(dwarf), word(kernel)));
        registers.get(arch.cpu.stack_pointer()).map(|_| registers)
    }

    #[inline]
    pub fn get(&self, register: Register) -> Option<u64> {
        self.values.get(usize::from(register.0)).filter(|_| self.known >> register.0 & 1 == 1).copied()
    }

    /// It is always known.
    #[inline]
    pub fn stack_pointer(&self) -> u64 {
        self.values[usize::from(self.arch.cpu.stack_pointer().0)]
    }

    #[inline]
    fn set(&mut self, register: Register, value: Option<u64>) {
        self.values[usize::from(register.0)] = value.unwrap_or(0);
        self.known = self.known & !(1 << register.0) | u32::from(value.is_some()) << register.0;
    }

    /// A blocked thread's frame pointer is unknown until some frame has saved it, or has it at a known height.
    #[inline]
    pub(crate) fn supply_frame_pointer(&mut self, height: impl FnOnce(&Arch) -> Option<i32>) {
        let (cpu, stack_pointer) = (self.arch.cpu, self.stack_pointer());
        if self.get(cpu.frame_pointer()).is_none() && self.exact_stack_pointer {
            let value = height(self.arch).map(|height| stack_pointer.wrapping_add_signed(height.into()));
            self.set(cpu.frame_pointer(), value);
        }
    }

    fn is_innermost(&self) -> bool {
        matches!(self.pc, CodeAddress::Instruction(_))
    }

    /// The caller's registers, if the frame pointer is one.
    pub(crate) fn by_frame_pointer(&self, memory: &impl Memory) -> Result<Self, End> {
        let cpu = self.arch.cpu;
        let frame_pointer = self.address(cpu.frame_pointer(), 0)?;
        // A value further off is data, and not a frame that was cut off.
        let believable = self.stack_pointer()..self.stack_pointer().saturating_add(LARGEST_STACK);
        if !believable.contains(&frame_pointer) || frame_pointer % u64::from(cpu.word_size()) != 0 {
            return Err(End::Lost);
        }
        let caller = self.follow(&Rule::call(cpu, &Frame::with_frame_pointer(cpu)), memory)?;
        Ok(Self { exact_stack_pointer: self.arch.frame_record_is_topmost, ..caller })
    }

    /// The caller's registers.
    #[inline]
    pub(crate) fn follow(&self, rule: &Rule, memory: &impl Memory) -> Result<Self, End> {
        let cpu = self.arch.cpu;
        if rule.is_root() {
            return Err(End::Root);
        }
        let (cfa, stack_pointer) = (self.cfa(rule, memory)?, self.stack_pointer());
        // Only a function that has called nothing can have no frame. A signal may come from another stack.
        if !rule.is_signal && (cfa < stack_pointer || (cfa == stack_pointer && !self.is_innermost())) {
            return Err(End::Lost);
        }
        let pc = match rule.caller {
            Saved::Unchanged if !self.is_innermost() => return Err(End::Lost),
            saved => self.recover(cpu.return_address(), saved, cfa, memory)?,
        };
        let pc = if rule.is_signal { CodeAddress::Instruction(pc) } else { CodeAddress::Return(pc) };
        let mut caller = Self { pc, exact_stack_pointer: true, ..*self };
        for &(register, saved) in &rule.saved {
            caller.set(register, self.recover(register, saved, cfa, memory).ok());
        }
        caller.set(cpu.stack_pointer(), Some(cfa));
        Ok(caller)
    }

    #[inline]
    fn cfa(&self, rule: &Rule, memory: &impl Memory) -> Result<u64, End> {
        let cpu = self.arch.cpu;
        match rule.cfa {
            // The frame pointer points at where its old value is saved, which places the frame.
            Cfa::Offset(base, _) if !self.exact_stack_pointer && base == cpu.stack_pointer() => {
                let Saved::AtCfa(offset) = rule.get(cpu.frame_pointer()) else { return Err(End::Lost) };
                self.address(cpu.frame_pointer(), offset.saturating_neg())
            }
            Cfa::Offset(base, offset) => self.address(base, offset),
            Cfa::Indirect(base, offset, addend) => Ok(memory
                .word(self.address(base, offset)?, cpu.word_size())?
                .wrapping_add_signed(addend.into())),
            _ => Err(End::Lost),
        }
    }

    #[inline]
    fn recover(&self, register: Register, saved: Saved, cfa: u64, memory: &impl Memory) -> Result<u64, End> {
        let slot = match saved {
            Saved::Unchanged => return self.address(register, 0),
            Saved::InRegister(other) => return self.address(other, 0),
            Saved::AtCfa(offset) => cfa.wrapping_add_signed(offset.into()),
            Saved::AtRegister(base, offset) => self.address(base, offset)?,
            _ => return Err(End::Lost),
        };
        match memory.word(slot, self.arch.cpu.word_size()) {
            // Compilers leave a rule in place after the `pop`, when the register holds the value again.
            Err(_) if self.is_innermost() && slot < self.stack_pointer() => self.address(register, 0),
            word => word,
        }
    }

    #[inline]
    fn address(&self, base: Register, offset: i32) -> Result<u64, End> {
        Ok(self.get(base).ok_or(End::Lost)?.wrapping_add_signed(offset.into()))
    }
}
