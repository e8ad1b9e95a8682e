//! All of the crate's `unsafe`.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::ops::{Deref, Range};
use std::os::fd::{AsRawFd, OwnedFd};
use std::rc::Rc;
use std::sync::Once;
use std::{io, mem, ptr};

use bytes::Bytes;
use memmap2::{Mmap, UncheckedAdvice};
use stable_deref_trait::{CloneStableDeref, StableDeref};

/// Reads from `address` on, up to the first page that is missing. Returns how many bytes were read.
pub fn read_memory(thread: u32, address: u64, buffer: &mut [u8]) -> usize {
    let ours = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let theirs = libc::iovec { iov_base: ptr::without_provenance_mut(address as usize), ..ours };
    // SAFETY: the buffer is borrowed for the call, and the kernel checks the other address.
    let result = unsafe { libc::process_vm_readv(thread as i32, &ours, 1, &theirs, 1, 0) };
    usize::try_from(result).unwrap_or(0)
}

/// The wait status of a process whose parent has collected it.
pub(crate) fn status_of_collected(pidfd: &OwnedFd) -> Option<i32> {
    /// The first version of the kernel's `pidfd_info`.
    #[repr(C)]
    #[derive(Default)]
    struct PidfdInfo {
        mask: u64,
        cgroup: u64,
        ids: [u32; 11],
        exit_code: i32,
    }
    const INFO_EXIT: u64 = 1 << 3;
    let mut info = PidfdInfo { mask: INFO_EXIT, ..PidfdInfo::default() };
    // SAFETY: the request has the size of the structure, which is valid for the call.
    let result = unsafe { libc::ioctl(pidfd.as_raw_fd(), libc::_IOWR::<PidfdInfo>(0xff, 11), &raw mut info) };
    (result == 0 && info.mask & INFO_EXIT != 0).then_some(info.exit_code)
}

/// Maps a file that its owner may change or shorten at any time. What has been cut off reads as zeros.
pub(crate) fn map(file: &File) -> io::Result<Mmap> {
    static HANDLER: Once = Once::new();
    HANDLER.call_once(install_sigbus_handler);
    // SAFETY: the bytes are only parsed, with bounds checks, so a change under the mapping gives bad input and no more.
    unsafe { Mmap::map(file) }
}

fn install_sigbus_handler() {
    let sa_sigaction = put_zeros_at_fault as *const () as usize;
    // SAFETY: zeros are a valid action, and the handler is safe to run anywhere.
    unsafe {
        let action = libc::sigaction { sa_sigaction, sa_flags: libc::SA_SIGINFO, ..mem::zeroed() };
        libc::sigaction(libc::SIGBUS, &action, ptr::null_mut());
    }
}

/// Reading a mapping past the end of its file raises SIGBUS, and no check of the size beforehand can rule that out.
/// This handler maps a page of zeros at the fault. Any other SIGBUS ends the process as usual.
unsafe extern "C" fn put_zeros_at_fault(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel gives a valid description. The page that is replaced has nothing behind it any more.
    unsafe {
        let page_size = libc::getauxval(libc::AT_PAGESZ) as usize;
        let page = (*info).si_addr().map_addr(|address| address / page_size * page_size);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        let is_past_the_end = (*info).si_code == libc::BUS_ADRERR;
        if !is_past_the_end || libc::mmap(page, page_size, libc::PROT_READ, flags, -1, 0) == libc::MAP_FAILED
        {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

/// Takes a part of a mapping out of this process's resident memory.
pub(crate) fn release(map: &Mmap, range: Range<usize>) {
    // SAFETY: the mapping is of a file and never written to, so the same bytes come back.
    let _ = unsafe { map.unchecked_advise_range(UncheckedAdvice::DontNeed, range.start, range.len()) };
}

/// Bytes that a parser such as gimli can own, and clone cheaply.
#[derive(Clone, Debug, Default)]
pub struct Pinned(Rc<Bytes>);

impl From<Bytes> for Pinned {
    fn from(bytes: Bytes) -> Self {
        Self(Rc::new(bytes))
    }
}

impl Deref for Pinned {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

// SAFETY: the `Bytes` is never changed, so it always leads to the same place.
unsafe impl StableDeref for Pinned {}
// SAFETY: a clone shares that `Bytes`.
unsafe impl CloneStableDeref for Pinned {}
