//! What the analysis knows of any CPU: its calling convention, and instructions reduced to their effect on
//! registers, on the stack and on control.

use std::ops::Range;

use jitperf_cfi::Cpu;

/// A general register by its DWARF number, or [`SCRATCH`].
pub(crate) type Reg = u8;

/// A register that no CPU has, for a value that an instruction holds between two of its effects.
pub(crate) const SCRATCH: Reg = 32;

/// The register that holds a result or an exception, on each of the CPUs.
pub(crate) const RESULT: Reg = 0;

/// One step of an instruction. Loads and stores move a whole word.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum InstructionEffect {
    /// `to = from + offset`.
    Add {
        to: Reg,
        from: Reg,
        offset: i32,
    },
    /// `to = left + factor * right`.
    AddScaled {
        to: Reg,
        left: Reg,
        right: Reg,
        factor: i8,
    },
    Constant {
        to: Reg,
        value: i32,
    },
    /// Takes the address of a place in the code, which may be a jump table.
    CodeAddress {
        to: Reg,
        offset: u32,
    },
    /// Replaces bits 16 to 31 of a constant, as aarch64's `movk` does.
    SetHighHalf {
        to: Reg,
        bits: u16,
    },
    Load {
        to: Reg,
        base: Reg,
        offset: i32,
    },
    /// A load with an index, as from a jump table.
    LoadIndexed {
        to: Reg,
    },
    Store {
        from: Reg,
        base: Reg,
        offset: i32,
    },
    /// Stores `size` bytes of a value that the analysis does not track.
    Overwrite {
        base: Reg,
        offset: i32,
        size: u16,
    },
    /// The register gets a value that the analysis does not track.
    Clobber(Reg),
    /// Compares the stack pointer with this register.
    CompareStack(Reg),
    /// Signs the return address, or authenticates it.
    ToggleSigning,
}

impl InstructionEffect {
    /// The register that holds the base address, if the effect is a load or a store.
    pub(crate) fn memory_base(self) -> Option<Reg> {
        match self {
            Self::Load { base, .. } | Self::Store { base, .. } => Some(base),
            _ => None,
        }
    }
}

/// Whether these are the effects of an x86 `push`.
pub(crate) fn is_push(effects: &[InstructionEffect], sp: Reg) -> bool {
    let [.., InstructionEffect::Store { base, offset: ..0, .. }, InstructionEffect::Add { to, .. }] =
        *effects
    else {
        return false;
    };
    base == sp && to == sp
}

/// An offset in the code, or `None` for a place outside it.
pub(crate) type Destination = Option<u32>;

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flow {
    Next,
    /// A no-op, which may never run.
    Padding,
    Jump(Destination),
    Branch {
        target: Destination,
        condition: BranchCondition,
    },
    Call(Destination),
    JumpThrough(Reg),
    /// Returns to the address in the register. Without a register, the address is on top of the stack.
    Return(Option<Reg>),
    Trap,
    /// Bytes that no program would run.
    Invalid,
}

/// When a branch is taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum BranchCondition {
    Equal,
    NotEqual,
    Other,
}

impl Flow {
    pub(crate) fn target(self) -> Destination {
        match self {
            Self::Jump(target) | Self::Branch { target, .. } | Self::Call(target) => target,
            _ => None,
        }
    }
}

pub(crate) struct Instruction {
    pub(crate) bytes: Range<u32>,
    pub(crate) flow: Flow,
    /// The instruction's part of the function's list of effects.
    pub(crate) effects: Range<u32>,
}

/// What a decoder says of one instruction, apart from the effects.
#[derive(Clone, Copy)]
pub(crate) struct Decoded {
    pub(crate) size: u32,
    pub(crate) flow: Flow,
}

impl Decoded {
    pub(crate) const INVALID_BYTE: Self = Self { size: 1, flow: Flow::Invalid };
}

pub(crate) trait Decode {
    /// Decodes the instruction at `offset`, and appends its effects to `effects`.
    fn decode(&mut self, offset: u32, effects: &mut Vec<InstructionEffect>) -> Decoded;
}

/// A CPU's calling convention.
pub(crate) struct Convention {
    /// The size of a register, in bytes.
    pub(crate) word: i32,
    pub(crate) sp: Reg,
    pub(crate) fp: Reg,
    /// The link register, or on x86 the DWARF column that stands for the return address.
    pub(crate) return_address: Reg,
    /// How many bytes a call pushes: none where it leaves the return address in a register.
    pub(crate) call_pushes: i32,
    /// The registers that a callee gives back unchanged, other than the stack pointer.
    pub(crate) preserved: &'static [Reg],
    /// Whether compilers always take some stack before they make a call.
    pub(crate) calls_need_a_frame: bool,
    pub(crate) instruction_alignment: u32,
}

impl Convention {
    pub(crate) fn of(cpu: Cpu) -> Option<&'static Self> {
        match cpu {
            Cpu::X86_64 => Some(&crate::x86::X86_64),
            Cpu::I686 => Some(&crate::x86::I686),
            Cpu::Aarch64 => Some(&crate::aarch64::AARCH64),
            _ => None,
        }
    }

    /// Whether a call leaves the return address in a register, and not on the stack.
    pub(crate) fn has_link_register(&self) -> bool {
        self.call_pushes == 0
    }
}
