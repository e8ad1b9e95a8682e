//! What the hooks need to live in a process that does not know of them.
#![allow(unsafe_code)]

#[cfg(not(target_env = "gnu"))]
compile_error!("the preload library needs glibc");

#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86", path = "i686/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
pub(crate) mod cpu;

mod allocator;
mod dso_handle;
mod interpose;
mod loader;
mod memory;
mod no_debugger;
pub(crate) mod stdio;
mod unwinder;
mod weak;

pub(crate) use interpose::hooks;
use jitperf_agent::Cpu;
pub(crate) use loader::{LoadedLibrary, Next, global_symbol, lies_in_go_code, next_symbol};
pub(crate) use memory::{
    Zeroed, is_mapped, map, map_file, read_bytes, read_value, read_words, unmap, unmap_unseen,
};
pub(crate) use weak::is_linked;

pub(crate) const CPU: Cpu = Cpu::HOST.expect("the agent supports this CPU");

/// The part of a path after its last `/`.
#[inline]
pub(crate) fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// Tells a file from every other, whatever its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct DeviceAndInode {
    device: u64,
    inode: u64,
}

pub(crate) fn file_identity(fd: i32) -> Option<DeviceAndInode> {
    // SAFETY: zeros are a valid status, and the pointer is valid for the call.
    unsafe {
        let mut status: libc::stat64 = std::mem::zeroed();
        if libc::fstat64(fd, &mut status) != 0 {
            return None;
        }
        Some(DeviceAndInode { device: status.st_dev, inode: status.st_ino })
    }
}

/// Whether this process can make files in a directory.
pub(crate) fn can_write_in(directory: &str) -> bool {
    let Ok(directory) = std::ffi::CString::new(directory) else { return false };
    // SAFETY: the path is a string.
    unsafe { libc::access(directory.as_ptr(), libc::W_OK | libc::X_OK) == 0 }
}
