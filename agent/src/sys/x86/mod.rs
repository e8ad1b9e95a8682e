#[cfg(target_arch = "x86")]
use std::arch::x86::{_MM_HINT_T0, _mm_lfence, _mm_prefetch, _rdtsc};
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{_MM_HINT_T0, _mm_lfence, _mm_prefetch, _rdtsc};

/// Asks for a cache line that will soon be written.
#[inline]
pub(super) fn prefetch(address: *const u8) {
    // SAFETY: a hint never faults, whatever the address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) };
}

/// The time stamp counter.
pub(crate) fn cpu_counter() -> u64 {
    // SAFETY: neither instruction touches memory. The fence keeps the read after the taking of the lock.
    unsafe {
        _mm_lfence();
        _rdtsc()
    }
}
