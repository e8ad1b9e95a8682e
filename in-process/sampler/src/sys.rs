//! The system calls of a walk. All are safe in a signal handler.
#![allow(unsafe_code)]

use std::ptr;

/// The largest number of pieces of memory that one system call reads.
pub const MOST_PIECES: usize = 32;

/// Fills each buffer from its address in the process of the thread `tid`. Returns `None` unless all bytes were read.
pub(crate) fn read<'a>(tid: u32, pieces: impl IntoIterator<Item = (u64, &'a mut [u8])>) -> Option<()> {
    let empty = libc::iovec { iov_base: ptr::null_mut(), iov_len: 0 };
    let mut local = [empty; MOST_PIECES];
    let mut remote = [empty; MOST_PIECES];
    let mut count = 0;
    let mut total_size = 0;
    for (address, buffer) in pieces {
        let source = ptr::without_provenance_mut(address.try_into().ok()?);
        *remote.get_mut(count)? = libc::iovec { iov_base: source, iov_len: buffer.len() };
        local[count] = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        count += 1;
        total_size += buffer.len();
    }
    // SAFETY: the local buffers are borrowed for the call, and the kernel checks the remote addresses.
    let read_size = unsafe {
        libc::process_vm_readv(tid as i32, local.as_ptr(), count as _, remote.as_ptr(), count as _, 0)
    };
    (read_size == total_size as isize).then_some(())
}

/// The address of a thread's list of robust mutexes, or 0. libc keeps the list in its descriptor of the thread.
pub(crate) fn robust_list(tid: u32) -> u64 {
    let mut head = 0usize;
    let mut size = 0usize;
    // SAFETY: both pointers are valid for the call.
    unsafe { libc::syscall(libc::SYS_get_robust_list, tid, &raw mut head, &raw mut size) };
    head as u64
}

/// The time in nanoseconds, on the clock of the samples.
pub fn now() -> u64 {
    // SAFETY: zeros are a valid time, and the pointer is valid for the call.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time);
        time
    };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
