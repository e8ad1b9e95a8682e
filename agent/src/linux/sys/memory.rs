//! Reads memory that may not be there, and reserves addresses.

use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr;

use jitperf_guest::{NoCancel, SavedErrno, retry, thread_id};

use crate::Error;

/// Fills `buffer` from this process's memory at `address`. A bad range gives [`Error::Unreadable`].
///
/// It is the checked copy of [`Function::checked`](crate::Function::checked), for tables that come with the
/// code and deserve no more trust.
pub fn read_memory(address: usize, buffer: &mut [u8]) -> Result<(), Error> {
    let _errno = SavedErrno::new();
    // SAFETY: the layout is the same, and `read` stores only initialised bytes.
    read(address, unsafe { &mut *(ptr::from_mut(buffer) as *mut [MaybeUninit<u8>]) }, thread_id())
}

/// As [`read_memory`], but a huge, bad range costs no memory. `tid` is any live thread of the process.
pub(crate) fn read_into(buffer: &mut Vec<u8>, address: usize, size: usize, tid: u32) -> Result<&[u8], Error> {
    buffer.clear();
    buffer.try_reserve(size).map_err(|_| Error::NO_MEMORY)?;
    read(address, &mut buffer.spare_capacity_mut()[..size], tid)?;
    // SAFETY: `read` has filled that many bytes.
    unsafe { buffer.set_len(size) };
    Ok(buffer)
}

fn read(address: usize, buffer: &mut [MaybeUninit<u8>], tid: u32) -> Result<(), Error> {
    let size = buffer.len();
    let to = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: size };
    let from = libc::iovec { iov_base: ptr::with_exposed_provenance_mut(address), iov_len: size };
    // SAFETY: the kernel checks the source, and the destination is ours.
    if unsafe { libc::process_vm_readv(tid as i32, &to, 1, &from, 1, 0) } == size as isize {
        return Ok(());
    }
    // Sandboxes and emulators refuse that call, and it cannot read every kind of mapping.
    read_through_pipe(address, buffer).map_err(|error| match error.raw_os_error() {
        Some(libc::EFAULT) | None => Error::Unreadable { address, size },
        Some(errno) => Error::Exhausted(errno),
    })
}

fn read_through_pipe(address: usize, buffer: &mut [MaybeUninit<u8>]) -> io::Result<()> {
    let _no_cancel = NoCancel::new();
    let mut ends = [0; 2];
    // SAFETY: the pointer is valid for the call, and the descriptors that it gives are new.
    let [mut reader, writer] = unsafe {
        retry(|| libc::pipe2(ends.as_mut_ptr(), libc::O_CLOEXEC))?;
        ends.map(|end| File::from_raw_fd(end))
    };
    let mut piece = [0; libc::PIPE_BUF];
    // An empty pipe always has room for this much, so the write cannot block.
    for (index, chunk) in buffer.chunks_mut(libc::PIPE_BUF).enumerate() {
        let from = address.wrapping_add(index * libc::PIPE_BUF);
        // SAFETY: the kernel checks the source. It is a raw call, since a hook on `write` might not.
        let written =
            retry(|| unsafe { libc::syscall(libc::SYS_write, writer.as_raw_fd(), from, chunk.len()) })?;
        if written as usize != chunk.len() {
            return Err(io::Error::from_raw_os_error(libc::EFAULT));
        }
        reader.read_exact(&mut piece[..chunk.len()])?;
        chunk.iter_mut().zip(piece).for_each(|(place, byte)| _ = place.write(byte));
    }
    Ok(())
}

/// Keeps exactly these addresses from any other use, if they are free. They take no memory.
pub(crate) fn reserve(start: u64, length: u64) -> bool {
    let (Ok(start), Ok(length)) = (usize::try_from(start), usize::try_from(length)) else { return false };
    let wanted = ptr::without_provenance_mut(start);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: without `MAP_FIXED` the address is a hint, and nothing is replaced.
    let got = unsafe { libc::mmap(wanted, length, libc::PROT_NONE, flags, -1, 0) };
    if got != wanted && got != libc::MAP_FAILED {
        // SAFETY: the mapping was made just now.
        unsafe { libc::munmap(got, length) };
    }
    got == wanted
}
