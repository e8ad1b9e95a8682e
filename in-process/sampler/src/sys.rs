//! The system calls of a walk. All are safe in a signal handler.
#![allow(unsafe_code)]

use std::io::{self, Write};
use std::ptr;

/// The largest number of pieces of memory that one system call reads.
pub const MOST_PIECES: usize = 32;

/// Fills `buffer` from the process of the thread `tid`, up to the first page that cannot be read. Returns the size.
pub fn read_memory(tid: u32, address: u64, buffer: &mut [u8]) -> usize {
    read_pieces(tid, [(address, buffer)]).map_or(0, |sizes| sizes.read)
}

/// Fills each buffer from its address in the process of the thread `tid`. Returns `None` unless all bytes were read.
pub(crate) fn read<'a>(tid: u32, pieces: impl IntoIterator<Item = (u64, &'a mut [u8])>) -> Option<()> {
    let sizes = read_pieces(tid, pieces)?;
    (sizes.read == sizes.wanted).then_some(())
}

struct Sizes {
    wanted: usize,
    read: usize,
}

fn read_pieces<'a>(tid: u32, pieces: impl IntoIterator<Item = (u64, &'a mut [u8])>) -> Option<Sizes> {
    let empty = libc::iovec { iov_base: ptr::null_mut(), iov_len: 0 };
    let mut local = [empty; MOST_PIECES];
    let mut remote = [empty; MOST_PIECES];
    let mut count = 0;
    let mut wanted = 0;
    for (address, buffer) in pieces {
        let source = ptr::without_provenance_mut(address.try_into().ok()?);
        *remote.get_mut(count)? = libc::iovec { iov_base: source, iov_len: buffer.len() };
        local[count] = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        count += 1;
        wanted += buffer.len();
    }
    // The call is made by its number, since a sanitizer takes libc's function for a read of the program's.
    // SAFETY: the local buffers are borrowed for the call, and the kernel checks the remote addresses.
    let result = unsafe {
        libc::syscall(libc::SYS_process_vm_readv, tid, local.as_ptr(), count, remote.as_ptr(), count, 0usize)
    };
    if let Ok(read) = usize::try_from(result) {
        return Some(Sizes { wanted, read });
    }
    if !matches!(io::Error::last_os_error().raw_os_error(), Some(libc::ENOSYS | libc::EPERM)) {
        return None;
    }
    // SAFETY: the local buffers are still borrowed.
    let read = unsafe { read_through_proc(tid, &local[..count], &remote[..count]) }?;
    Some(Sizes { wanted, read })
}

/// Does what `process_vm_readv` does, which gVisor lacks and some seccomp filters refuse. `local` must be writable.
///
/// libc's functions for files would let the thread be cancelled in a signal handler.
#[cold]
unsafe fn read_through_proc(tid: u32, local: &[libc::iovec], remote: &[libc::iovec]) -> Option<usize> {
    let mut path = [0u8; 32];
    write!(&mut path[..], "/proc/{tid}/mem").ok()?;
    // SAFETY: zeros end the path, the descriptor is ours until it is closed, and the rest is the caller's promise.
    unsafe {
        let flags = libc::O_RDONLY | libc::O_CLOEXEC | libc::O_LARGEFILE;
        let file = libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags);
        if file < 0 {
            return None;
        }
        let mut total = 0;
        for (buffer, source) in local.iter().zip(remote) {
            // The last argument is the upper half of the offset on a 32-bit CPU.
            let size = libc::syscall(libc::SYS_preadv, file, buffer, 1usize, source.iov_base.addr(), 0usize);
            let size = usize::try_from(size).unwrap_or(0);
            total += size;
            if size < buffer.iov_len {
                break;
            }
        }
        libc::syscall(libc::SYS_close, file);
        Some(total)
    }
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
