pub(crate) mod trampoline;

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
