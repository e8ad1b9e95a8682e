#![allow(unsafe_code)]

use jitperf_cfi::aarch64::{FP, LR, x};
use jitperf_cfi::{Cpu, Register};

pub(crate) const CPU: Cpu = Cpu::Aarch64;

pub(crate) fn register(name: &str) -> Option<Register> {
    match name {
        "fp" => Some(FP),
        "lr" => Some(LR),
        "sp" => Some(CPU.stack_pointer()),
        _ => name.strip_prefix('x')?.parse().ok().filter(|&number| number <= 30).map(x),
    }
}

#[inline(always)]
pub(crate) fn stack_pointer() -> usize {
    let address;
    // SAFETY: it only reads a register.
    unsafe { std::arch::asm!("mov {}, sp", out(reg) address, options(nomem, nostack, preserves_flags)) };
    address
}
