//! The system calls of a walk. All are safe in a signal handler.
#![allow(unsafe_code)]

use std::ptr;

/// So many pieces are read in one call.
pub(crate) const MOST_PIECES: usize = 32;

/// Fills each buffer from its address in the process of `thread`.
pub(crate) fn read<'a>(thread: u32, pieces: impl IntoIterator<Item = (u64, &'a mut [u8])>) -> Option<()> {
    let none = libc::iovec { iov_base: ptr::null_mut(), iov_len: 0 };
    let (mut ours, mut theirs) = ([none; MOST_PIECES], [none; MOST_PIECES]);
    let (mut count, mut size) = (0, 0);
    for (address, buffer) in pieces {
        let (iov_base, iov_len) = (ptr::without_provenance_mut(address.try_into().ok()?), buffer.len());
        *theirs.get_mut(count)? = libc::iovec { iov_base, iov_len };
        ours[count] = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len };
        (count, size) = (count + 1, size + iov_len);
    }
    // SAFETY: our buffers are borrowed for the call, and the kernel checks the other addresses.
    let read = unsafe {
        libc::process_vm_readv(thread as i32, ours.as_ptr(), count as _, theirs.as_ptr(), count as _, 0)
    };
    (read == size as isize).then_some(())
}

/// The head of a thread's list of robust mutexes, which libc keeps in what `pthread_self` points to.
pub(crate) fn robust_list(thread: u32) -> u64 {
    let (mut head, mut size) = (0usize, 0usize);
    // SAFETY: both pointers are valid for the call.
    unsafe { libc::syscall(libc::SYS_get_robust_list, thread, &raw mut head, &raw mut size) };
    head as u64
}

/// In nanoseconds, on the clock of the samples.
pub fn now() -> u64 {
    // SAFETY: zeros are a valid time, and the pointer is valid for the call.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time);
        time
    };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
