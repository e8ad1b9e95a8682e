//! The one system call that neither the standard library nor rustix offers.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::AsRawFd;
use std::{io, mem};

/// Locks the byte at `offset` until the file is closed. Returns false if another open file holds that lock.
pub(crate) fn try_lock_byte(file: &File, offset: usize) -> io::Result<bool> {
    // SAFETY: `flock` holds only integers, so zeros are valid.
    let mut lock: libc::flock = unsafe { mem::zeroed() };
    lock.l_type = libc::F_WRLCK as _;
    lock.l_start = offset as _;
    lock.l_len = 1;
    // SAFETY: the pointer is valid for the call.
    if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &raw const lock) } == 0 {
        return Ok(true);
    }
    let error = io::Error::last_os_error();
    if error.kind() == io::ErrorKind::WouldBlock { Ok(false) } else { Err(error) }
}
