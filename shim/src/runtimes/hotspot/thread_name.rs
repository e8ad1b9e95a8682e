//! Tells the recorder the whole name of a thread, of which the kernel keeps only the start.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::os::fd::{FromRawFd, OwnedFd};

use jitdump_format::THREAD_NAME;
use memmap2::MmapOptions;

const KERNELS_LIMIT: usize = 15;
/// A memfd's name has at most 249 bytes.
const LONGEST: usize = 200;

/// The kernel's record of the mapping has the thread's id as the recorder knows it, in any pid namespace.
pub(super) fn tell(name: &str) -> Option<()> {
    let name = name.as_bytes().get(..name.len().min(LONGEST)).filter(|name| name.len() > KERNELS_LIMIT)?;
    let name = CString::new([THREAD_NAME.as_bytes(), name].concat()).ok()?;
    // SAFETY: the name is a string, the descriptor is new, and the mapping is never read.
    unsafe {
        let fd = Some(libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC)).filter(|&fd| fd >= 0)?;
        MmapOptions::new().len(1).map_exec(&OwnedFd::from_raw_fd(fd)).ok().map(drop)
    }
}
