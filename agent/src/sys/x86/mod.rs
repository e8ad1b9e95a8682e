#[cfg(target_arch = "x86")]
use std::arch::x86::{_mm_lfence, _rdtsc};
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{_mm_lfence, _rdtsc};

/// The time stamp counter.
pub(crate) fn cpu_counter() -> u64 {
    // SAFETY: neither instruction touches memory. The fence keeps the read after the taking of the lock.
    unsafe {
        _mm_lfence();
        _rdtsc()
    }
}
