/// The virtual counter.
pub(crate) fn cpu_counter() -> u64 {
    let ticks;
    // SAFETY: Linux lets every process read it. The barrier keeps the read after the taking of the lock.
    unsafe {
        std::arch::asm!("isb", "mrs {}, cntvct_el0", out(reg) ticks, options(nostack, preserves_flags))
    };
    ticks
}
