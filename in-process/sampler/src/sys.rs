//! The system calls of a walk. All are safe in a signal handler.
#![allow(unsafe_code)]

use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::AtomicU64;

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
        *remote.get_mut(count)? = remote_piece(address, buffer.len())?;
        local[count] = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        count += 1;
        total_size += buffer.len();
    }
    // SAFETY: the local buffers are borrowed for the call.
    let read_size = unsafe { read_pieces(tid, &local[..count], &remote[..count]) }?;
    (read_size == total_size).then_some(())
}

/// The largest number of blocks that one system call gathers.
pub const MOST_BLOCKS: usize = 128;

/// Fills `buffer` with the blocks at these addresses of this process, of which `tid` is a thread. Returns how many bytes
/// were read, or `None` if the kernel refuses the call.
///
/// The kernel pins the pages of each remote piece, which takes far longer than copying a local one. So the blocks are the
/// local side of a write, and the buffer is its one remote piece.
pub(crate) fn gather_own(
    tid: u32,
    addresses: impl Iterator<Item = u64>,
    block_size: usize,
    buffer: &mut [u8],
) -> Option<usize> {
    let mut blocks = [const { MaybeUninit::uninit() }; MOST_BLOCKS];
    let mut count = 0_usize;
    for (block, address) in blocks.iter_mut().zip(addresses) {
        block.write(remote_piece(address, block_size)?);
        count += 1;
    }
    let destination = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    // SAFETY: only the buffer is written, which is borrowed for the call. The kernel checks the blocks' addresses.
    let size = unsafe {
        libc::syscall(
            libc::SYS_process_vm_writev,
            tid,
            blocks.as_ptr(),
            count,
            &raw const destination,
            1usize,
            0usize,
        )
    };
    match usize::try_from(size) {
        Ok(size) => Some(size),
        Err(_) => (io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT)).then_some(0),
    }
}

/// Reads `size` bytes into the first part of shared memory and then the second, up to the first page that cannot be
/// read. Returns how many were read.
pub(crate) fn read_into_shared(tid: u32, address: u64, size: usize, parts: [&[AtomicU64]; 2]) -> usize {
    let first_size = size.min(size_of_val(parts[0]));
    let second_size = (size - first_size).min(size_of_val(parts[1]));
    let local_piece =
        |part: &[AtomicU64], size| libc::iovec { iov_base: part.as_ptr().cast_mut().cast(), iov_len: size };
    let local = [local_piece(parts[0], first_size), local_piece(parts[1], second_size)];
    let read = || {
        let second_address = address.checked_add(first_size as u64)?;
        let remote = [remote_piece(address, first_size)?, remote_piece(second_address, second_size)?];
        // SAFETY: atomics may be written through a shared reference, and the sizes are within the parts.
        unsafe { read_pieces(tid, &local, &remote) }
    };
    read().unwrap_or(0)
}

fn remote_piece(address: u64, size: usize) -> Option<libc::iovec> {
    Some(libc::iovec { iov_base: ptr::without_provenance_mut(address.try_into().ok()?), iov_len: size })
}

/// Returns how many bytes were read. `local` must be writable, and have pieces of the sizes that `remote` has.
unsafe fn read_pieces(tid: u32, local: &[libc::iovec], remote: &[libc::iovec]) -> Option<usize> {
    let count = local.len();
    // The call is made by its number, since a sanitizer takes libc's function for a read of the program's.
    // SAFETY: the caller's promise, and the kernel checks the remote addresses.
    let result = unsafe {
        libc::syscall(libc::SYS_process_vm_readv, tid, local.as_ptr(), count, remote.as_ptr(), count, 0usize)
    };
    if result < 0 && matches!(io::Error::last_os_error().raw_os_error(), Some(libc::ENOSYS | libc::EPERM)) {
        // SAFETY: the caller's promise.
        return unsafe { read_through_proc(tid, local, remote) };
    }
    usize::try_from(result).ok()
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
