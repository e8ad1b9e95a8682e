//! Maps a file for reading, in a way that is safe in a signal handler.

use std::ffi::c_void;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{ptr, slice};

pub(crate) struct FileView {
    start: *mut c_void,
    size: usize,
}

impl FileView {
    /// The system calls are raw, since libc's are cancellation points, and hooks on them may allocate.
    #[inline(never)]
    pub(crate) fn open(path: &Path) -> Option<Self> {
        /// A signal's stack may be small, so this is less than `PATH_MAX`.
        const MAX_PATH: usize = 1023;
        let path = path.as_os_str().as_bytes();
        let mut name = [0; MAX_PATH + 1];
        name[..MAX_PATH].get_mut(..path.len())?.copy_from_slice(path);
        let flags = libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK | libc::O_LARGEFILE;
        // SAFETY: the name ends in a NUL, the descriptor is ours, and the mapping is new.
        unsafe {
            let file = libc::syscall(libc::SYS_openat, libc::AT_FDCWD, name.as_ptr(), flags) as i32;
            if file < 0 {
                return None;
            }
            let size = usize::try_from(libc::lseek64(file, 0, libc::SEEK_END)).unwrap_or(0);
            let start = libc::mmap(ptr::null_mut(), size, libc::PROT_READ, libc::MAP_PRIVATE, file, 0);
            libc::syscall(libc::SYS_close, file);
            (start != libc::MAP_FAILED).then(|| Self { start, size })
        }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping is that large. The agent only appends to a dump, and stores a group's first size last.
        unsafe { slice::from_raw_parts(self.start.cast(), self.size) }
    }
}

impl Drop for FileView {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows it any more.
        unsafe { libc::syscall(libc::SYS_munmap, self.start, self.size) };
    }
}
