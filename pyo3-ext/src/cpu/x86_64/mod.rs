#![allow(unsafe_code)]

use jitperf_cfi::{Cpu, Register};

pub(crate) const CPU: Cpu = Cpu::X86_64;

pub(crate) fn register(name: &str) -> Option<Register> {
    let in_dwarf_order = "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15";
    in_dwarf_order.split(' ').zip(0..).find(|&(known, _)| known == name).map(|(_, number)| Register(number))
}

#[inline(always)]
pub(crate) fn stack_pointer() -> usize {
    let address;
    // SAFETY: it only reads a register.
    unsafe { std::arch::asm!("mov {}, rsp", out(reg) address, options(nomem, nostack, preserves_flags)) };
    address
}
