#[cfg(target_arch = "x86")]
use std::arch::x86::{_MM_HINT_T0, _mm_lfence, _mm_prefetch, _rdtsc};
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{_MM_HINT_T0, _mm_lfence, _mm_prefetch, _rdtsc};

pub(crate) mod trampoline;

/// Makes freshly written code safe to run. This CPU does that by itself.
pub(crate) fn flush_instruction_cache(_code: &[u8]) {}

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
