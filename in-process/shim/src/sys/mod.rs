//! What the hooks need to live in a process that does not know of them.
#![allow(unsafe_code)]

#[cfg(not(target_env = "gnu"))]
compile_error!("the preload library needs glibc");

#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86", path = "i686/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
pub(crate) mod cpu;

mod allocator;
mod guest;
mod loader;
mod memory;
mod shared;
mod unwinder;

use std::ffi::CStr;

pub(crate) use guest::{as_guest, keeping_errno, print};
use jitperf_agent::Cpu;
pub(crate) use loader::{Library, Next, global_symbol, next_symbol};
pub(crate) use memory::{Zeroed, is_mapped, map_file, read_bytes, read_value, read_words};
pub(crate) use shared::Shared;

pub(crate) const CPU: Cpu = Cpu::HOST.expect("the agent supports this CPU");

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn construct() {
        crate::hooks::at_start();
    }
    construct
};

/// An environment variable, or nothing. Unlike `std::env`, this takes no lock that a fork could find held.
pub(crate) fn variable(name: &CStr) -> String {
    // SAFETY: `getenv` gives null or a string, which is copied at once.
    unsafe {
        let value = libc::getenv(name.as_ptr());
        if value.is_null() { String::new() } else { CStr::from_ptr(value).to_string_lossy().into_owned() }
    }
}

/// The device and the inode of an open file.
pub(crate) fn file_identity(fd: i32) -> Option<(u64, u64)> {
    // SAFETY: zeros are a valid status, and the pointer is valid for the call.
    unsafe {
        let mut status: libc::stat64 = std::mem::zeroed();
        (libc::fstat64(fd, &mut status) == 0).then_some((status.st_dev, status.st_ino))
    }
}
