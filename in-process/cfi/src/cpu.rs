use std::ops::Range;

use crate::steps::StepSink;
use crate::{Error, Frame, aarch64, x86};

/// A general-purpose register, by its DWARF number. Each CPU's module names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Register(pub u16);

/// A CPU whose frames can be described.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cpu {
    /// 64-bit x86.
    X86_64,
    /// 64-bit Arm.
    Aarch64,
    /// 32-bit x86.
    I686,
}

/// What the rest of the crate needs to know about a CPU.
pub(crate) struct Abi {
    pub(crate) elf_machine: u16,
    pub(crate) word_size: u8,
    /// How far a push moves the stack pointer.
    pub(crate) push_size: u8,
    pub(crate) stack_pointer: Register,
    pub(crate) frame_pointer: Register,
    pub(crate) return_address: Register,
    pub(crate) entry: Frame,
    /// Finds the steps of the usual frame-pointer prologue and epilogues. False if there is no prologue.
    pub(crate) frame_pointer_steps: fn(&[u8], &mut StepSink<'_>) -> Result<bool, Error>,
    /// The first return in a stretch of the code at which a frame pointer has been given back.
    pub(crate) next_return: fn(&[u8], Range<u32>) -> Option<Range<u32>>,
}

impl Cpu {
    /// The CPU that this program is built for, if it is supported.
    pub const HOST: Option<Self> = if cfg!(target_arch = "x86_64") {
        Some(Self::X86_64)
    } else if cfg!(target_arch = "aarch64") {
        Some(Self::Aarch64)
    } else if cfg!(target_arch = "x86") {
        Some(Self::I686)
    } else {
        None
    };

    #[inline]
    pub(crate) const fn abi(self) -> &'static Abi {
        match self {
            Self::X86_64 => &x86::x86_64::ABI,
            Self::Aarch64 => &aarch64::ABI,
            Self::I686 => &x86::i686::ABI,
        }
    }

    /// The CPU that an ELF or jitdump header names.
    pub fn from_elf_machine(machine: u32) -> Option<Self> {
        [Self::X86_64, Self::Aarch64, Self::I686]
            .into_iter()
            .find(|cpu| u32::from(cpu.elf_machine()) == machine)
    }

    /// ELF's `e_machine`.
    pub const fn elf_machine(self) -> u16 {
        self.abi().elf_machine
    }

    /// The size of an address in bytes.
    #[inline]
    pub const fn word_size(self) -> u8 {
        self.abi().word_size
    }

    /// The stack pointer.
    #[inline]
    pub const fn stack_pointer(self) -> Register {
        self.abi().stack_pointer
    }

    /// The register that by convention points at the saved frame pointer and return address.
    #[inline]
    pub const fn frame_pointer(self) -> Register {
        self.abi().frame_pointer
    }

    /// The register whose saved value is the return address.
    #[inline]
    pub const fn return_address(self) -> Register {
        self.abi().return_address
    }
}
