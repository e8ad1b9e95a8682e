use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use jitperf_guest::{BlockedSignals, retry};
use memmap2::{Mmap, MmapOptions};

use super::process::file_size_limit;

/// Makes a directory that only its owner can enter. `template` ends in `XXXXXX`.
pub(crate) fn make_private_directory(template: &Path) -> io::Result<PathBuf> {
    let mut name = CString::new(template.as_os_str().as_bytes())?.into_bytes_with_nul();
    // SAFETY: the string is ours to change, and ends in a NUL.
    if unsafe { libc::mkdtemp(name.as_mut_ptr().cast()) }.is_null() {
        return Err(io::Error::last_os_error());
    }
    name.pop();
    Ok(OsString::from_vec(name).into())
}

/// The magic number of the file system that holds `path`.
pub(crate) fn file_system(path: &Path) -> io::Result<u32> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let mut status = MaybeUninit::uninit();
    // SAFETY: both pointers are valid for the call.
    retry(|| unsafe { libc::statfs64(path.as_ptr(), status.as_mut_ptr()) })?;
    // SAFETY: the call has filled it.
    Ok(unsafe { status.assume_init() }.f_type as u32)
}

/// Maps the file as executable, which is how profilers learn of it.
pub(crate) fn map_marker(file: &File) -> io::Result<Mmap> {
    // SAFETY: the mapping is never read, so it does not matter that the file changes.
    unsafe { MmapOptions::new().len(1).map_exec(file) }
}

/// Growing a file past `RLIMIT_FSIZE` raises SIGXFSZ, so ask first.
fn check_file_size(size: u64) -> io::Result<()> {
    if size <= file_size_limit() { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::EFBIG)) }
}

/// Gives a range of the file its blocks on the disk.
pub(crate) fn allocate(file: &File, range: Range<u64>) -> io::Result<()> {
    check_file_size(range.end)?;
    let (start, length) = (range.start as i64, (range.end - range.start) as i64);
    // tmpfs starts again after each signal, so with retries a fast timer could keep it from ever finishing.
    let _blocked = BlockedSignals::new();
    // SAFETY: the call takes no pointer.
    if unsafe { libc::fallocate64(file.as_raw_fd(), 0, start, length) } == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

/// Writes all of `parts` at `offset`.
pub(crate) fn write_all_at(file: &File, mut parts: &mut [IoSlice<'_>], mut offset: u64) -> io::Result<()> {
    let end = offset + parts.iter().map(|part| part.len() as u64).sum::<u64>();
    check_file_size(end)?;
    while offset < end {
        let (fd, count) = (file.as_raw_fd(), parts.len() as i32);
        // SAFETY: an `IoSlice` is laid out as an `iovec`.
        let written = retry(|| unsafe { libc::pwritev64(fd, parts.as_ptr().cast(), count, offset as i64) })?;
        if written == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        IoSlice::advance_slices(&mut parts, written as usize);
        offset += written as u64;
    }
    Ok(())
}

/// Fills a range of the file with zeros.
pub(crate) fn write_zeros(file: &File, range: Range<u64>) -> io::Result<()> {
    const PIECES: usize = 32;
    static ZEROS: [u8; 16 << 10] = [0; 16 << 10];
    for start in range.clone().step_by(PIECES * ZEROS.len()) {
        let piece =
            |index| (range.end - start).saturating_sub((index * ZEROS.len()) as u64).min(ZEROS.len() as u64);
        let mut parts: [_; PIECES] =
            std::array::from_fn(|index| IoSlice::new(&ZEROS[..piece(index) as usize]));
        write_all_at(file, &mut parts, start)?;
    }
    Ok(())
}

/// Takes a lock that lasts until every descriptor and mapping that stem from this `open` are gone, in any
/// process. False if another's lock is in the way.
pub(crate) fn try_lock(file: &File, is_exclusive: bool) -> bool {
    let kind = if is_exclusive { libc::LOCK_EX } else { libc::LOCK_SH };
    // SAFETY: the call takes no pointer.
    unsafe { libc::flock(file.as_raw_fd(), kind | libc::LOCK_NB) == 0 }
}

/// Whether the file can be read, and written at any offset.
pub(crate) fn has_random_access(file: &File) -> bool {
    // SAFETY: the call takes no pointer.
    let flags = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_GETFL) };
    flags & (libc::O_ACCMODE | libc::O_APPEND) == libc::O_RDWR
}
