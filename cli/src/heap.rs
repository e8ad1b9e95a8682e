//! Tunes the C library's heap for a command that fills it once and then exits.
#![allow(unsafe_code)]

/// Asks for huge pages for the start of the heap.
///
/// Every function of a dump takes some memory, and with ordinary pages the faults take a quarter of the time of a
/// conversion. glibc asks for huge pages only if `GLIBC_TUNABLES` tells it to. Where the kernel has none to give, this
/// changes nothing. It must be called before any thread is started.
#[cfg(all(target_env = "gnu", target_pointer_width = "64"))]
pub(crate) fn prefer_huge_pages() {
    /// This is enough for half a million functions. Only the part that is used takes memory.
    const RESERVED: i32 = 128 << 20;
    /// Smaller blocks come from the heap, and not from mappings of their own. glibc allows no higher limit.
    const LARGEST_BLOCK: i32 = 32 << 20;
    /// This is more than a new heap has free.
    const FIRST_BLOCK: usize = 256 << 10;

    // SAFETY: these settings only change when malloc asks the kernel for memory, and no other thread is running.
    // `sbrk(0)` reads the end of the heap without moving it. The advice does not change what any page holds.
    unsafe {
        libc::mallopt(libc::M_TOP_PAD, RESERVED);
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGEST_BLOCK);
        let old_end = libc::sbrk(0);
        // The heap grows by `RESERVED` to serve this block, and keeps that size when the block is freed.
        drop(std::hint::black_box(Vec::<u8>::with_capacity(FIRST_BLOCK)));
        let grown = libc::sbrk(0).addr().saturating_sub(old_end.addr());
        libc::madvise(old_end, grown, libc::MADV_HUGEPAGE);
    }
}

/// Other C libraries lack the settings, and a 32-bit process has no addresses to spare.
#[cfg(not(all(target_env = "gnu", target_pointer_width = "64")))]
pub(crate) fn prefer_huge_pages() {}
