//! A thread's general registers, which ptrace and core files lay out in the same way.

use jitperf_unwind::{Arch, Machine, Registers};
use object::elf;

/// Where one CPU has each register, in words from the start.
pub(crate) struct RegisterLayout {
    /// As `uname -m` has it.
    machine: &'static str,
    elf_machine: u16,
    pub(crate) word_size: usize,
    /// The number of words.
    pub(crate) count: usize,
    /// For each of perf's numbers, the place of that register. Those that no unwinder needs have [`NONE`].
    places: &'static [u8],
    /// The place of the thread pointer, if that is a general register.
    thread_pointer: u8,
    /// The place of the number of the system call that is under way.
    system_call: u8,
    /// The numbers of `futex` and of `restart_syscall`, as which a timed wait goes on after a stop.
    futex_calls: &'static [u64],
    /// The place of a system call's first argument.
    first_argument: u8,
}

const NONE: u8 = u8::MAX;

const LAYOUTS: [RegisterLayout; 3] = [
    RegisterLayout {
        machine: "x86_64",
        elf_machine: elf::EM_X86_64.0,
        word_size: 8,
        count: 27,
        places: &[
            10, 5, 11, 12, 13, 14, 4, 19, 16, NONE, NONE, NONE, NONE, NONE, NONE, NONE, 9, 8, 7, 6, 3, 2, 1,
            0,
        ],
        thread_pointer: 21,
        system_call: 15,
        futex_calls: &[202, 219],
        first_argument: 14,
    },
    RegisterLayout {
        machine: "i686",
        elf_machine: elf::EM_386.0,
        word_size: 4,
        count: 17,
        places: &[6, 0, 1, 2, 3, 4, 5, 15, 12],
        thread_pointer: NONE,
        system_call: 11,
        futex_calls: &[],
        first_argument: NONE,
    },
    RegisterLayout {
        machine: "aarch64",
        elf_machine: elf::EM_AARCH64.0,
        word_size: 8,
        count: 34,
        places: &[
            0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26,
            27, 28, 29, 30, 31, 32,
        ],
        thread_pointer: NONE,
        system_call: NONE,
        futex_calls: &[],
        first_argument: NONE,
    },
];

impl RegisterLayout {
    pub(crate) fn of_elf_machine(elf_machine: u16) -> Option<&'static Self> {
        LAYOUTS.iter().find(|layout| layout.elf_machine == elf_machine)
    }

    /// No two CPUs have the same number of bytes of registers.
    pub(crate) fn of_size(size: usize) -> Option<&'static Self> {
        LAYOUTS.iter().find(|layout| layout.count * layout.word_size == size)
    }

    pub(crate) fn machine(&self) -> Machine {
        Machine::named(self.machine)
    }

    fn word(&self, bytes: &[u8], place: u8) -> Option<u64> {
        word_at(bytes, usize::from(place) * self.word_size, self.word_size)
    }

    pub(crate) fn registers(&self, bytes: &[u8]) -> Option<Registers> {
        let arch = self.machine().arch_of(self.elf_machine)?;
        Registers::sampled(arch, |number| self.word(bytes, *self.places.get(usize::from(number))?))
    }

    pub(crate) fn thread_pointer(&self, bytes: &[u8]) -> Option<u64> {
        self.word(bytes, self.thread_pointer)
    }

    /// The address on which the thread waits, if it is in `futex`.
    pub(crate) fn futex(&self, bytes: &[u8]) -> Option<u64> {
        let call = self.word(bytes, self.system_call)?;
        self.word(bytes, self.first_argument).filter(|_| self.futex_calls.contains(&call))
    }

    /// Outside a call, the register has all its bits set.
    pub(crate) fn is_in_system_call(&self, bytes: &[u8]) -> Option<bool> {
        Some((self.word(bytes, self.system_call)? as i32) >= 0)
    }
}

/// The registers of a thread of which only these two are known.
pub(crate) fn from_pointers(arch: &'static Arch, instruction: u64, stack: u64) -> Option<Registers> {
    let stack_number = arch.kernel_registers[usize::from(arch.cpu.stack_pointer().0)];
    Registers::sampled(arch, |number| match number {
        _ if number == arch.kernel_pc => Some(instruction),
        _ if number == stack_number => Some(stack),
        _ => None,
    })
}

/// The little-endian number of up to eight bytes at an offset.
pub(crate) fn word_at(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    let mut word = [0; 8];
    word[..size].copy_from_slice(bytes.get(offset..)?.get(..size)?);
    Some(u64::from_le_bytes(word))
}
