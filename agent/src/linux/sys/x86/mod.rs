#[cfg(target_arch = "x86")]
use std::arch::x86::{_MM_HINT_T0, _mm_lfence, _mm_prefetch, _rdtsc};
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{_MM_HINT_T0, _mm_lfence, _mm_prefetch, _rdtsc};

use crate::Step;

/// Calls its fourth argument with the first three, in a frame of its own.
#[cfg(target_arch = "x86_64")]
pub(crate) const TRAMPOLINE: &[u8] = &[
    0x55, // push rbp
    0x48, 0x89, 0xe5, // mov rbp, rsp
    0xff, 0xd1, // call rcx
    0x5d, // pop rbp
    0xc3, // ret
];

#[cfg(target_arch = "x86_64")]
pub(crate) const TRAMPOLINE_STEPS: &[(u32, Step)] =
    &[(1, Step::Push(crate::x86_64::RBP)), (7, Step::Pop(crate::x86_64::RBP))];

/// Calls its fourth argument with the first three, in a frame of its own.
#[cfg(target_arch = "x86")]
pub(crate) const TRAMPOLINE: &[u8] = &[
    0x55, // push ebp
    0x89, 0xe5, // mov ebp, esp
    0x83, 0xec, 0x0c, // sub esp, 12
    0xff, 0x75, 0x10, // push [ebp + 16]
    0xff, 0x75, 0x0c, // push [ebp + 12]
    0xff, 0x75, 0x08, // push [ebp + 8]
    0xff, 0x55, 0x14, // call [ebp + 20]
    0xc9, // leave
    0xc3, // ret
];

#[cfg(target_arch = "x86")]
pub(crate) const TRAMPOLINE_STEPS: &[(u32, Step)] =
    &[(1, Step::Push(crate::i686::EBP)), (3, Step::SetFramePointer(0)), (19, Step::Pop(crate::i686::EBP))];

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
