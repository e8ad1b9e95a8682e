//! The registers of one frame, and the step from them to the caller's.

use jitperf_cfi::{Cfa, Frame, Register, Saved};

use crate::{Arch, End, Memory, Rule};

/// A frame pointer that is further than this above the stack pointer is taken for data.
const LARGEST_STACK: u64 = 8 << 20;

/// Where a frame is in its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeAddress {
    /// A sample or a signal has interrupted the frame here.
    Instruction(u64),
    /// The frame has made a call, which returns here.
    Return(u64),
}

impl CodeAddress {
    /// An address inside the instruction that is under way. A return address itself will not do, since a call may
    /// be the last instruction of its function.
    #[inline]
    pub fn inside(self) -> u64 {
        match self {
            Self::Instruction(address) => address,
            Self::Return(address) => address.wrapping_sub(1),
        }
    }
}

/// The registers of one frame, as far as they are known.
#[derive(Clone, Copy)]
pub struct Registers {
    pub arch: &'static Arch,
    pub pc: CodeAddress,
    /// By DWARF's number for each register.
    values: [u64; Frame::REGISTERS],
    /// One bit for each value that is known.
    known: u32,
    /// False if the stack pointer was only estimated from a frame pointer.
    exact_stack_pointer: bool,
}

impl Registers {
    /// The registers of a sample. `value_of` gives a register's value by the kernel's number for it. Without the
    /// instruction pointer or the stack pointer there is nothing to walk from.
    pub fn sampled(arch: &'static Arch, value_of: impl Fn(u8) -> Option<u64>) -> Option<Self> {
        let word_mask = u64::MAX >> (64 - 8 * arch.cpu.word_size());
        let word_of = |kernel_number| Some(value_of(kernel_number)? & word_mask);
        let pc = CodeAddress::Instruction(word_of(arch.kernel_pc)?);
        let mut registers = Self { arch, pc, values: [0; _], known: 0, exact_stack_pointer: true };
        for (dwarf_number, &kernel_number) in (0..).zip(arch.kernel_registers) {
            registers.set(Register(dwarf_number), word_of(kernel_number));
        }
        registers.get(arch.cpu.stack_pointer())?;
        Some(registers)
    }

    #[inline]
    pub fn get(&self, register: Register) -> Option<u64> {
        let value = *self.values.get(usize::from(register.0))?;
        let is_known = self.known & (1 << register.0) != 0;
        is_known.then_some(value)
    }

    /// The registers whose values are the frame's own. In a frame that has made a call, the others are its callee's.
    pub fn known(&self) -> impl Iterator<Item = (Register, u64)> {
        let own =
            if self.was_interrupted() { self.known } else { self.known & self.arch.preserved_registers };
        (0..)
            .zip(self.values)
            .filter(move |(number, _)| own & (1_u32 << number) != 0)
            .map(|(number, value)| (Register(number), value))
    }

    /// Unlike the other registers, the stack pointer is always known.
    #[inline]
    pub fn stack_pointer(&self) -> u64 {
        self.values[usize::from(self.arch.cpu.stack_pointer().0)]
    }

    #[inline]
    fn set(&mut self, register: Register, value: Option<u64>) {
        self.values[usize::from(register.0)] = value.unwrap_or(0);
        let bit = 1 << register.0;
        self.known = if value.is_some() { self.known | bit } else { self.known & !bit };
    }

    /// Works out an unknown frame pointer from its `height` above the stack pointer, if the code has a fixed one.
    /// The sample of a blocked thread has no frame pointer.
    #[inline]
    pub(crate) fn supply_frame_pointer(&mut self, height: impl FnOnce(&Arch) -> Option<i32>) {
        let frame_pointer = self.arch.cpu.frame_pointer();
        if self.get(frame_pointer).is_none()
            && self.exact_stack_pointer
            && let Some(height) = height(self.arch)
        {
            self.set(frame_pointer, Some(self.stack_pointer().wrapping_add_signed(height.into())));
        }
    }

    /// Whether the frame may be at any instruction, and not only at a call.
    fn was_interrupted(&self) -> bool {
        matches!(self.pc, CodeAddress::Instruction(_))
    }

    /// The caller's registers, if the frame pointer register points to a frame record.
    pub(crate) fn by_frame_pointer(&self, memory: &impl Memory) -> Result<Self, End> {
        let cpu = self.arch.cpu;
        let frame_pointer = self.address(cpu.frame_pointer(), 0)?;
        // A value far from the stack pointer is data. It must not pass for a frame beyond the end of the copy.
        let believable = self.stack_pointer()..self.stack_pointer().saturating_add(LARGEST_STACK);
        if !believable.contains(&frame_pointer) || frame_pointer % u64::from(cpu.word_size()) != 0 {
            return Err(End::Lost);
        }
        let caller = self.follow(&Rule::call(cpu, &Frame::with_frame_pointer(cpu)), memory)?;
        Ok(Self { exact_stack_pointer: self.arch.frame_record_is_topmost, ..caller })
    }

    /// The caller's registers, by a rule.
    #[inline]
    pub(crate) fn follow(&self, rule: &Rule, memory: &impl Memory) -> Result<Self, End> {
        let cpu = self.arch.cpu;
        if rule.is_root() {
            return Err(End::Root);
        }
        let cfa = self.cfa(rule, memory)?;
        // Each step must go up the stack, so that a walk cannot loop. Only a function that has called nothing can
        // have an empty frame. A signal handler is exempt, since it may run on another stack.
        let goes_up = cfa > self.stack_pointer() || (cfa == self.stack_pointer() && self.was_interrupted());
        if !goes_up && !rule.is_signal {
            return Err(End::Lost);
        }
        let pc = match rule.caller {
            // A function that has made a call has overwritten its link register.
            Saved::Unchanged if !self.was_interrupted() => return Err(End::Lost),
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
            // The stack pointer is only an estimate. The frame pointer points at the slot that has its old value,
            // and the rule says how far that slot is from the CFA.
            Cfa::Offset(base, _) if !self.exact_stack_pointer && base == cpu.stack_pointer() => {
                let Saved::AtCfa(offset) = rule.get(cpu.frame_pointer()) else { return Err(End::Lost) };
                self.address(cpu.frame_pointer(), offset.saturating_neg())
            }
            Cfa::Offset(base, offset) => self.address(base, offset),
            Cfa::Indirect(base, offset, addend) => {
                let stored = memory.word(self.address(base, offset)?, cpu.word_size())?;
                Ok(stored.wrapping_add_signed(addend.into()))
            }
            _ => Err(End::Lost),
        }
    }

    /// The caller's value of one register.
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
            Err(_) if self.was_interrupted() && slot < self.stack_pointer() => self.address(register, 0),
            word => word,
        }
    }

    /// A register's value plus an offset.
    #[inline]
    fn address(&self, base: Register, offset: i32) -> Result<u64, End> {
        Ok(self.get(base).ok_or(End::Lost)?.wrapping_add_signed(offset.into()))
    }
}
