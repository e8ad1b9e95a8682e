//! What the analysis knows of any CPU: its calling convention, and instructions reduced to their effect on
//! registers, on the stack and on control.

use std::ops::Range;

use jitperf_cfi::Cpu;

/// A general register by its DWARF number, or [`SCRATCH`].
pub(crate) type Reg = u8;

/// A register that no CPU has, for values on their way between two others.
pub(crate) const SCRATCH: Reg = 32;

/// The register that holds a result or an exception, on each of the CPUs.
pub(crate) const RESULT: Reg = 0;

/// One step of an instruction. Loads and stores move a whole word.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Effect {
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
    /// Replaces bits 16 to 31.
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
    /// Stores something that is of no interest.
    Overwrite {
        base: Reg,
        offset: i32,
        size: u16,
    },
    /// The register gets a value that is of no interest.
    Clobber(Reg),
    /// Compares the stack pointer with this register.
    CompareStack(Reg),
    /// Signs the return address, or authenticates it.
    ToggleSigning,
}

impl Effect {
    /// The register through which it loads or stores.
    pub(crate) fn memory_base(self) -> Option<Reg> {
        match self {
            Self::Load { base, .. } | Self::Store { base, .. } => Some(base),
            _ => None,
        }
    }
}

/// Whether these are the effects of an x86 `push`.
pub(crate) fn is_push(effects: &[Effect], sp: Reg) -> bool {
    let [.., Effect::Store { base, offset: ..0, .. }, Effect::Add { to, .. }] = *effects else {
        return false;
    };
    base == sp && to == sp
}

/// An offset in the code, or `None` for a place outside it.
pub(crate) type Target = Option<u32>;

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flow {
    Next,
    /// A no-op, which may never run.
    Padding,
    Jump(Target),
    /// `if_equal` says whether the branch is taken after equal operands, for those that test just that.
    Branch {
        target: Target,
        if_equal: Option<bool>,
    },
    Call(Target),
    JumpThrough(Reg),
    /// To the address in a register, or else on top of the stack.
    Return(Option<Reg>),
    Trap,
    /// Bytes that no program would run.
    Invalid,
}

impl Flow {
    pub(crate) fn target(self) -> Target {
        match self {
            Self::Jump(target) | Self::Branch { target, .. } | Self::Call(target) => target,
            _ => None,
        }
    }
}

pub(crate) struct Instruction {
    pub(crate) bytes: Range<u32>,
    pub(crate) flow: Flow,
    /// Its part of the list of all effects.
    pub(crate) effects: Range<u32>,
}

pub(crate) trait Decode {
    /// Appends the effects of the instruction at `offset`, and returns its size and its flow.
    fn decode(&mut self, offset: u32, effects: &mut Vec<Effect>) -> (u32, Flow);
}

/// A CPU's calling convention.
pub(crate) struct Convention {
    pub(crate) word: i32,
    pub(crate) sp: Reg,
    pub(crate) fp: Reg,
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
}
