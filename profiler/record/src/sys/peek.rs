//! Looks at what another process has mapped.

use std::fs::File;
use std::path::Path;

use memmap2::Mmap;

/// Reads from `address` on, up to the first page that is missing. Returns how many bytes that is.
pub(crate) fn read_memory(thread: u32, address: u64, buffer: &mut [u8]) -> usize {
    let ours = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let theirs = libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), ..ours };
    // SAFETY: the buffer is borrowed for the call, and the kernel checks the other address.
    unsafe { libc::process_vm_readv(thread as i32, &ours, 1, &theirs, 1, 0) }.max(0) as usize
}

/// For a brief look at a program or a library that is in use.
pub(crate) fn map_file(path: &Path) -> Option<Mmap> {
    // SAFETY: such files are replaced and not rewritten, or the process that runs them would crash too.
    File::open(path).and_then(|file| unsafe { Mmap::map(&file) }).ok()
}
