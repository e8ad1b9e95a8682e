//! Tells the recorder the whole name of a thread, of which the kernel keeps only the start.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::os::fd::{FromRawFd, OwnedFd};

use jitdump_format::THREAD_NAME;
use memmap2::MmapOptions;

/// The kernel keeps so many bytes of a thread's name.
const KERNELS_LIMIT: usize = 15;
/// The name goes into that of a memfd, which has at most 249 bytes.
const LONGEST_NAME: usize = 200;

/// Maps a memfd that has the current thread's name in its own, unless the kernel keeps all of the name anyway.
///
/// The kernel reports the mapping to the recorder, with the thread's id as the recorder knows it in any pid namespace.
pub(super) fn announce(name: &str) {
    if name.len() <= KERNELS_LIMIT || crate::sampler::send_thread_name(name).is_some() {
        return;
    }
    let name = &name.as_bytes()[..name.len().min(LONGEST_NAME)];
    let Ok(file_name) = CString::new([THREAD_NAME.as_bytes(), name].concat()) else { return };
    // SAFETY: the name is a string, the descriptor is new, and the mapping is never read.
    unsafe {
        let fd = libc::memfd_create(file_name.as_ptr(), libc::MFD_CLOEXEC);
        if fd >= 0 {
            let file = OwnedFd::from_raw_fd(fd);
            drop(MmapOptions::new().len(1).map_exec(&file));
        }
    }
}
