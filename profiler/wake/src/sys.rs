//! The calls that the standard library lacks.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::AsRawFd;
use std::time::Duration;
use std::{io, mem};

/// Locks one byte until the file is closed. False if another has it locked.
pub(crate) fn try_lock(file: &File, at: usize) -> io::Result<bool> {
    // SAFETY: zeros are a valid lock, and the pointer is valid for the call.
    let result = unsafe {
        let mut lock: libc::flock = mem::zeroed();
        (lock.l_type, lock.l_start, lock.l_len) = (libc::F_WRLCK as _, at as _, 1);
        libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &raw const lock)
    };
    match io::Error::last_os_error() {
        _ if result == 0 => Ok(true),
        error if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
        error => Err(error),
    }
}

/// The clock on which `/proc` gives the start of a process.
pub(crate) fn since_boot() -> Duration {
    // SAFETY: zeros are a valid time, and the pointer is valid for the call.
    let time = unsafe {
        let mut time = mem::zeroed();
        libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub(crate) fn in_clock_ticks(time: Duration) -> u64 {
    // SAFETY: the call takes no pointer.
    let per_second = unsafe { libc::sysconf(libc::_SC_CLK_TCK) };
    (time * per_second as u32).as_secs()
}
