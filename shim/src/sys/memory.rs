//! Maps memory, and reads memory that may not be there.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::path::Path;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use jitperf_agent::read_memory;
use jitperf_guest::keeping_errno;
use memmap2::Mmap;
use object::Pod;

/// The smallest size of a page.
pub(super) const PAGE: usize = 4096;

/// Maps `size` bytes of zeros. Returns null if that fails.
pub(crate) fn map(size: usize) -> *mut u8 {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: nothing is replaced.
    let start = keeping_errno(|| unsafe { libc::mmap(ptr::null_mut(), size, access, flags, -1, 0) });
    if start == libc::MAP_FAILED { ptr::null_mut() } else { start.cast() }
}

/// The range must come from [`map`], and be out of use.
pub(crate) unsafe fn unmap(start: *mut u8, size: usize) {
    // SAFETY: the caller's promise.
    keeping_errno(|| unsafe { unmap_unseen(start.cast(), size) });
}

/// `munmap`, past our hook on it. The linker sends the agent's own calls here.
#[unsafe(export_name = "__wrap_munmap")]
pub(crate) unsafe extern "C" fn unmap_unseen(start: *mut c_void, size: usize) -> c_int {
    // SAFETY: the caller gives up the range.
    unsafe { libc::syscall(libc::SYS_munmap, start, size) as c_int }
}

std::arch::global_asm!(".hidden __wrap_munmap");

/// An array that is mapped at its first use, so that the loader need not map it in every process.
pub(crate) struct Zeroed<const N: usize>(AtomicPtr<[AtomicU64; N]>);

impl<const N: usize> Zeroed<N> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    pub(crate) fn get(&self) -> Option<&[AtomicU64; N]> {
        if self.0.load(Acquire).is_null() {
            let new = map(N * 8);
            let another_thread_won =
                self.0.compare_exchange(ptr::null_mut(), new.cast(), AcqRel, Acquire).is_err();
            if another_thread_won && !new.is_null() {
                // SAFETY: no other thread has seen this mapping.
                unsafe { unmap(new, N * 8) };
            }
        }
        // SAFETY: the pointer is null, or to atomics that stay mapped.
        unsafe { self.0.load(Acquire).as_ref() }
    }
}

/// Whether there is a mapping at `address`, readable or not.
pub(crate) fn is_mapped(address: usize) -> bool {
    // SAFETY: the first call takes no pointer, and the second does nothing but check its range.
    unsafe {
        let page = address & !(libc::getauxval(libc::AT_PAGESZ) as usize - 1);
        libc::msync(ptr::without_provenance_mut(page), 1, libc::MS_ASYNC) == 0
    }
}

/// Maps the file of a library that is loaded.
pub(crate) fn map_file(path: &Path) -> Option<Mmap> {
    // SAFETY: a process whose libraries are rewritten in place is lost with or without this.
    File::open(path).and_then(|file| unsafe { Mmap::map(&file) }).ok()
}

/// Copies memory that may not be readable. The copy grows in steps,
/// so that a size that is far too large fails before it has cost much.
pub(crate) fn read_bytes(address: usize, size: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    while bytes.len() < size {
        let done = bytes.len();
        let step = done.max(1 << 16).min(size - done);
        bytes.try_reserve_exact(step).ok()?;
        bytes.resize(done + step, 0);
        read_memory(address.checked_add(done)?, &mut bytes[done..]).ok()?;
    }
    Some(bytes)
}

/// Copies one value that may not be readable.
pub(crate) fn read_value<T: Pod>(address: usize) -> Option<T> {
    // SAFETY: any bytes are a valid `Pod`.
    let mut value = unsafe { std::mem::zeroed() };
    read_memory(address, object::bytes_of_mut(&mut value)).ok()?;
    Some(value)
}

/// Copies pointers or sizes that may not be readable.
pub(crate) fn read_words<const N: usize>(address: usize) -> Option<[usize; N]> {
    let mut words = [[0; size_of::<usize>()]; N];
    read_memory(address, words.as_flattened_mut()).ok()?;
    Some(words.map(usize::from_ne_bytes))
}
