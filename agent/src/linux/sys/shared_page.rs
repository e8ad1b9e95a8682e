use std::ffi::{CString, c_int};
use std::fs::File;
use std::io::{self, IoSlice};
use std::mem;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use jitdump_format::doorbell::SIZE;
use jitperf_guest::retry;
#[cfg(target_pointer_width = "64")]
use libc::SYS_fcntl as SYS_FCNTL64;
#[cfg(target_pointer_width = "32")]
use libc::SYS_fcntl64 as SYS_FCNTL64;
use memmap2::{MmapOptions, MmapRaw};

use super::descriptor::Descriptor;
use super::file::write_all_at;

/// A memfd that is mapped shared, so that other processes can write to it.
pub(crate) struct SharedPage {
    map: MmapRaw,
    descriptor: Descriptor,
}

impl SharedPage {
    pub(crate) fn new(name: &str, contents: &[u8; SIZE]) -> io::Result<Self> {
        /// From Linux 6.3 on, which may be set to refuse a memfd without it.
        const MFD_NOEXEC_SEAL: u32 = 8;
        let name = CString::new(name)?;
        let create = |flags: u32| {
            let flags = flags | libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
            // SAFETY: the name is a string.
            retry(|| unsafe { libc::syscall(libc::SYS_memfd_create, name.as_ptr(), flags) })
        };
        let fd = create(MFD_NOEXEC_SEAL).or_else(|_| create(0))? as c_int;
        // SAFETY: the descriptor is new.
        let descriptor = Descriptor::new(unsafe { File::from_raw_fd(fd) })?;
        let file = descriptor.unchecked();
        write_all_at(file, &mut [IoSlice::new(contents)], 0)?;
        // If someone could shorten the file, a look at the page would be a SIGBUS.
        let seals = libc::F_SEAL_SHRINK | libc::F_SEAL_GROW | libc::F_SEAL_SEAL;
        // SAFETY: the call takes no pointer.
        retry(|| unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, seals) })?;
        Ok(Self { map: MmapOptions::new().len(contents.len()).map_raw(file)?, descriptor })
    }

    #[inline]
    pub(crate) fn byte(&self, at: usize) -> &AtomicU8 {
        // SAFETY: the place is in the mapping, which is used only through atomics.
        unsafe { &*self.place(at) }
    }

    #[inline]
    pub(crate) fn word(&self, at: usize) -> &AtomicU32 {
        // SAFETY: as in `byte`.
        unsafe { &*self.place(at) }
    }

    pub(crate) fn long(&self, at: usize) -> &AtomicU64 {
        // SAFETY: as in `byte`.
        unsafe { &*self.place(at) }
    }

    #[inline]
    fn place<T>(&self, at: usize) -> *const T {
        assert!(at % size_of::<T>() == 0 && at + size_of::<T>() <= SIZE);
        self.map.as_ptr().wrapping_add(at).cast()
    }

    /// Whether anyone has a lock on this byte. There is no telling once the host has closed the descriptor.
    pub(crate) fn is_locked(&self, at: usize) -> Option<bool> {
        let fd = self.descriptor.get()?.as_raw_fd();
        // SAFETY: zeros are a valid lock, and the pointer is valid for the call.
        unsafe {
            let mut lock: libc::flock64 = mem::zeroed();
            (lock.l_type, lock.l_start, lock.l_len) = (libc::F_WRLCK as _, at as _, 1);
            let result = libc::syscall(SYS_FCNTL64, fd, libc::F_OFD_GETLK, &raw mut lock);
            (result == 0).then_some(c_int::from(lock.l_type) != libc::F_UNLCK)
        }
    }
}
