//! Where a thread's own stack ends, so that a sample can copy all of it and no more.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr;

/// perf copies a little under 64 KiB.
const SURELY_COPIED: usize = 60 << 10;
/// The smallest size of a page.
const PAGE: usize = 4096;

#[derive(Default)]
pub(super) struct OwnStack {
    /// An address above the outermost frame, or 0 if none is known.
    top: Cell<usize>,
    size: Cell<usize>,
}

impl OwnStack {
    /// The stack of a thread that is about to start.
    pub(super) fn of_size(size: usize) -> Self {
        Self { top: Cell::new(0), size: Cell::new(size) }
    }

    /// Call this in the routine with which the thread starts.
    #[inline(never)]
    pub(super) fn note_start_of_thread(&self) {
        /// More than libc's frames take. Its descriptor of the thread follows them.
        const FRAMES_OF_LIBC: usize = 1024;
        let local = 0u8;
        self.top.set(ptr::from_ref(std::hint::black_box(&local)).addr() + FRAMES_OF_LIBC);
    }

    /// Call this in the process's first thread.
    pub(super) fn note_start_of_program(&self) {
        /// The kernel maps nothing so close below the first thread's stack.
        const RESERVED: usize = 128 << 20;
        // The kernel puts these random bytes just above the arguments of the program.
        // SAFETY: the call takes no pointer.
        self.top.set(unsafe { libc::getauxval(libc::AT_RANDOM) } as usize);
        self.size.set(RESERVED);
    }

    /// The bytes from the stack pointer to the top. `None` on another stack, such as a fiber's.
    pub(super) fn depth_at(&self, stack_pointer: u64) -> Option<usize> {
        self.top.get().checked_sub(stack_pointer as usize).filter(|&depth| depth <= self.size.get())
    }
}

/// Whether perf's copy of a stack of this depth is incomplete. It also stops at a page that has never been touched.
pub(super) fn is_beyond_perf(stack_pointer: u64, depth: usize) -> bool {
    if depth > SURELY_COPIED {
        return true;
    }
    // SAFETY: the call takes no pointer.
    let page_size = unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize;
    let start = stack_pointer as usize / page_size * page_size;
    let size = stack_pointer as usize + depth - start;
    let mut is_resident = [1u8; SURELY_COPIED / PAGE + 1];
    // SAFETY: the array has a byte for each page of the range.
    unsafe { libc::syscall(libc::SYS_mincore, start, size, is_resident.as_mut_ptr()) };
    is_resident.iter().any(|page| page & 1 == 0)
}
