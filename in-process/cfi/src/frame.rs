use std::fmt;

use crate::{Cpu, Register};

/// How to find the canonical frame address: the caller's stack pointer from before the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cfa {
    /// `register + offset`.
    Offset(Register, i32),
    /// `*(register + offset) + addend`, as in frames that realign the stack.
    Indirect(Register, i32, i32),
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Saved {
    /// Still in the register.
    Unchanged,
    /// Nowhere. For the return address this marks the outermost frame.
    Lost,
    /// In memory at `CFA + offset`.
    AtCfa(i32),
    /// In memory at `register + offset`.
    AtRegister(Register, i32),
    /// In another register.
    InRegister(Register),
}

/// How to get from one instruction's registers to its caller's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Frame {
    /// The canonical frame address.
    pub cfa: Cfa,
    /// Whether the return address carries an aarch64 pointer authentication code.
    pub signed: bool,
    /// Whether the stack pointer is on another stack than the CFA, which may then lie anywhere.
    pub switched: bool,
    /// One bit for each register that is not `Unchanged`.
    changed: u32,
    saved: [Saved; Self::REGISTERS],
}

impl Frame {
    /// Registers from this number on play no part in walking a stack, and are not tracked.
    pub const REGISTERS: usize = 32;

    /// A frame in which nothing is saved.
    pub const fn new(cfa: Cfa) -> Self {
        Self { cfa, signed: false, switched: false, changed: 0, saved: [Saved::Unchanged; Self::REGISTERS] }
    }

    /// The frame at a function's first instruction.
    #[inline]
    pub const fn entry(cpu: Cpu) -> Self {
        cpu.abi().entry
    }

    /// The frame whose frame pointer points at the saved frame pointer, with the return address above it.
    pub const fn with_frame_pointer(cpu: Cpu) -> Self {
        let word = cpu.word_size() as i32;
        Self::new(Cfa::Offset(cpu.frame_pointer(), 2 * word))
            .with(cpu.frame_pointer(), Saved::AtCfa(-2 * word))
            .with(cpu.return_address(), Saved::AtCfa(-word))
    }

    /// Where the caller's value of `register` is.
    #[inline]
    pub fn get(&self, register: Register) -> Saved {
        self.saved.get(usize::from(register.0)).copied().unwrap_or(Saved::Unchanged)
    }

    /// Says where the caller's value of `register` is.
    #[inline]
    pub const fn set(&mut self, register: Register, saved: Saved) {
        if (register.0 as usize) < Self::REGISTERS {
            self.saved[register.0 as usize] = saved;
            let bit = 1 << register.0;
            self.changed =
                if matches!(saved, Saved::Unchanged) { self.changed & !bit } else { self.changed | bit };
        }
    }

    /// This frame, after [`Frame::set`].
    #[must_use]
    pub const fn with(mut self, register: Register, saved: Saved) -> Self {
        self.set(register, saved);
        self
    }

    /// The registers that are not [`Saved::Unchanged`].
    #[inline]
    pub fn saved(&self) -> impl Iterator<Item = (Register, Saved)> {
        registers(self.changed).map(|register| (register, self.get(register)))
    }

    /// The registers for which `other` may have another rule.
    #[inline]
    pub(crate) fn saved_in_either(&self, other: &Self) -> impl Iterator<Item = Register> + use<> {
        registers(self.changed | other.changed)
    }
}

#[inline]
fn registers(mut bits: u32) -> impl Iterator<Item = Register> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| Register(bits.trailing_zeros() as u16))?;
        bits &= bits - 1;
        Some(lowest)
    })
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flag = |is_set, name| if is_set { name } else { "" };
        write!(f, "{:?}{}{} ", self.cfa, flag(self.signed, " signed"), flag(self.switched, " switched"))?;
        f.debug_map().entries(self.saved().map(|(register, saved)| (register.0, saved))).finish()
    }
}
