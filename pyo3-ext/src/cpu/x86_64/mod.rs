#![allow(unsafe_code)]

use jitperf_cfi::x86_64::RBP;
use jitperf_cfi::{Cpu, Register, Step};

pub(crate) const CPU: Cpu = Cpu::X86_64;

pub(crate) const TRAMPOLINE: &[u8] = &[
    0x55, // push rbp
    0x48, 0x89, 0xe5, // mov rbp, rsp
    0xff, 0xd1, // call rcx
    0x5d, // pop rbp
    0xc3, // ret
];

pub(crate) const TRAMPOLINE_STEPS: &[(u32, Step)] = &[(1, Step::Push(RBP)), (7, Step::Pop(RBP))];

pub(crate) fn register(name: &str) -> Option<Register> {
    let in_dwarf_order = "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15";
    in_dwarf_order.split(' ').zip(0..).find(|&(known, _)| known == name).map(|(_, number)| Register(number))
}

/// Makes freshly written code safe to run. This CPU does that by itself.
pub(crate) fn flush_instruction_cache(_code: &[u8]) {}

#[inline(always)]
pub(crate) fn stack_pointer() -> usize {
    let address;
    // SAFETY: it only reads a register.
    unsafe { std::arch::asm!("mov {}, rsp", out(reg) address, options(nomem, nostack, preserves_flags)) };
    address
}
