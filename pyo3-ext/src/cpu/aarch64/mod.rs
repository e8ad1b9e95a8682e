#![allow(unsafe_code)]

use jitperf_cfi::aarch64::{FP, LR, x};
use jitperf_cfi::{Cpu, Register, Step};

pub(crate) const CPU: Cpu = Cpu::Aarch64;

pub(crate) const TRAMPOLINE: &[u8] = &[
    0xfd, 0x7b, 0xbf, 0xa9, // stp x29, x30, [sp, #-16]!
    0xfd, 0x03, 0x00, 0x91, // mov x29, sp
    0x60, 0x00, 0x3f, 0xd6, // blr x3
    0xfd, 0x7b, 0xc1, 0xa8, // ldp x29, x30, [sp], #16
    0xc0, 0x03, 0x5f, 0xd6, // ret
];

pub(crate) const TRAMPOLINE_STEPS: &[(u32, Step)] = &[
    (4, Step::Alloc(16)),
    (4, Step::Save(FP, 0)),
    (4, Step::Save(LR, 8)),
    (16, Step::Restore(FP)),
    (16, Step::Restore(LR)),
    (16, Step::Free(16)),
];

pub(crate) fn register(name: &str) -> Option<Register> {
    match name {
        "fp" => Some(FP),
        "lr" => Some(LR),
        _ => name.strip_prefix('x')?.parse().ok().filter(|&number| number <= 30).map(x),
    }
}

/// Makes freshly written code safe to run.
pub(crate) fn flush_instruction_cache(code: &[u8]) {
    unsafe extern "C" {
        fn __clear_cache(start: *const u8, end: *const u8);
    }
    let range = code.as_ptr_range();
    // SAFETY: the range is mapped, and the call changes no memory.
    unsafe { __clear_cache(range.start, range.end) }
}

#[inline(always)]
pub(crate) fn stack_pointer() -> usize {
    let address;
    // SAFETY: it only reads a register.
    unsafe { std::arch::asm!("mov {}, sp", out(reg) address, options(nomem, nostack, preserves_flags)) };
    address
}
