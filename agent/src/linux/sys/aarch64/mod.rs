use crate::Step;
use crate::aarch64::{FP, LR};

/// Calls its fourth argument with the first three, in a frame of its own.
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

/// Makes freshly written code safe to run.
pub(crate) fn flush_instruction_cache(code: &[u8]) {
    unsafe extern "C" {
        fn __clear_cache(start: *const u8, end: *const u8);
    }
    let range = code.as_ptr_range();
    // SAFETY: the range is mapped, and the call changes no memory.
    unsafe { __clear_cache(range.start, range.end) }
}

/// Asks for a cache line that will soon be written.
#[inline]
pub(super) fn prefetch(address: *const u8) {
    // SAFETY: a hint never faults, whatever the address.
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags))
    };
}

/// The virtual counter.
pub(crate) fn cpu_counter() -> u64 {
    let ticks;
    // SAFETY: Linux lets every process read it. The barrier keeps the read after the taking of the lock.
    unsafe {
        std::arch::asm!("isb", "mrs {}, cntvct_el0", out(reg) ticks, options(nostack, preserves_flags))
    };
    ticks
}
