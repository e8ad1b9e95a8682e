//! What unwinding needs to know about each CPU, beyond its DWARF numbers.

mod aarch64;
mod x86;

use jitperf_cfi::{Cpu, Frame};

use crate::Rule;

/// One kind of CPU.
pub struct Arch {
    pub cpu: Cpu,
    /// The kernel's number for each register, in DWARF's order.
    pub kernel_registers: &'static [u8],
    /// The kernel's number for the instruction pointer.
    pub kernel_pc: u8,
    /// One bit for each register that a call preserves, by DWARF's numbers.
    pub preserved_registers: u32,
    /// Whether a return address may carry an authentication code in its upper bits.
    pub signs_pointers: bool,
    /// Whether the frame pointer says where the frame ends. On aarch64 it may point to any part of it.
    pub frame_record_is_topmost: bool,
    /// The frame at an offset in a `.plt` section, given the section's bytes.
    pub plt_frame: fn(&[u8], usize) -> Frame,
    /// The rule for a signal trampoline with no unwind table, if this code is one.
    pub signal_return: fn(&[u8]) -> Option<Rule>,
}

/// The CPUs of a recorded machine's processes.
#[derive(Clone, Copy, Default)]
pub struct Machine {
    native: Option<&'static Arch>,
    /// The CPU of 32-bit processes.
    narrow: Option<&'static Arch>,
}

impl Machine {
    /// The machine for which `uname -m` gives this name.
    pub fn named(name: &str) -> Self {
        match name {
            "x86_64" => Self { native: Some(&x86::X86_64), narrow: Some(&x86::I686) },
            "x86" | "i386" | "i486" | "i586" | "i686" => {
                Self { native: Some(&x86::I686), narrow: Some(&x86::I686) }
            }
            "aarch64" | "arm64" => Self { native: Some(&aarch64::AARCH64), narrow: None },
            _ => Self::default(),
        }
    }

    /// The CPU of a process, if jitperf can unwind it.
    pub fn arch(self, is_32_bit: bool) -> Option<&'static Arch> {
        if is_32_bit { self.narrow } else { self.native }
    }

    /// The CPU of a binary, if this machine can run it.
    pub fn arch_of(self, elf_machine: u16) -> Option<&'static Arch> {
        [self.native, self.narrow].into_iter().flatten().find(|arch| arch.cpu.elf_machine() == elf_machine)
    }

    /// ELF's number for the machine's CPU, or `EM_NONE` for a machine that jitperf cannot unwind.
    pub fn elf_machine(self) -> u16 {
        self.native.map_or(0, |arch| arch.cpu.elf_machine())
    }
}
