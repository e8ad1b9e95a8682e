//! The functions of libc through which a perf map, or a runtime's log, is opened and written.
//!
//! A cancelled thread unwinds through these, so they hold nothing that needs dropping while libc runs. The
//! mode of `open` is variadic, but on these CPUs it arrives as a fixed argument would.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use libc::{FILE, iovec};

use super::{descriptors, map, stream};
use crate::guard::as_guest;
use crate::runtimes;
use crate::sampler::shielded;
use crate::sys::{self, hooks};

hooks! {
    [open open64] (path: *const c_char, flags: c_int, mode: c_uint) -> c_int =
        |next| opened(path, flags, next(path, flags, mode));
    [openat openat64] (at: c_int, path: *const c_char, flags: c_int, mode: c_uint) -> c_int =
        |next| opened(path, flags, next(at, path, flags, mode));
    [fopen fopen64] (path: *const c_char, mode: *const c_char) -> *mut FILE =
        |next| runtimes::replace_stream(path).unwrap_or_else(|| stream::opened(path, mode, next(path, mode)));
    [fdopen] (fd: c_int, mode: *const c_char) -> *mut FILE =
        |next| stream::adopted(fd, mode, next(fd, mode));
    [setvbuf] (file: *mut FILE, buffer: *mut c_char, mode: c_int, size: usize) -> c_int =
        |next| next(file, buffer, stream::buffering(file, mode), size);
    [write] (fd: c_int, bytes: *const c_void, size: usize) -> isize =
        |next| {
            let may_matter = descriptors::may_be_map(fd) || runtimes::is_log(fd);
            if may_matter { log_and_write(fd, bytes, size) } else { shielded(|| next(fd, bytes, size)) }
        };
    [writev] (fd: c_int, parts: *const iovec, count: c_int) -> isize =
        |next| {
            let may_matter = descriptors::may_be_map(fd);
            if may_matter { log_and_writev(fd, parts, count) } else { shielded(|| next(fd, parts, count)) }
        };
    [fsync] (fd: c_int) -> c_int = |next| if runtimes::needs_no_sync(fd) { 0 } else { next(fd) };
}

/// Notes a file that libc has opened, and returns `fd`. If `fd` is valid, `path` must be a string.
#[inline]
unsafe fn opened(path: *const c_char, flags: c_int, fd: c_int) -> c_int {
    if fd >= 0 && flags & libc::O_ACCMODE != libc::O_RDONLY {
        // SAFETY: the caller's promise.
        let path = unsafe { CStr::from_ptr(path) }.to_bytes();
        runtimes::file_opened(path, fd);
        map::opened(path, fd);
    }
    fd
}

/// Some of the host's memory that it is about to write to a file.
#[derive(Clone, Copy)]
struct HostBuffer {
    address: usize,
    size: usize,
}

/// The arguments must be valid for `write`.
#[cold]
unsafe fn log_and_write(fd: c_int, bytes: *const c_void, size: usize) -> isize {
    runtimes::log_written(fd, bytes.addr(), size);
    let buffers = || [HostBuffer { address: bytes.addr(), size }];
    // SAFETY: the caller's promise.
    log_around_write(fd, buffers, || unsafe { write::next()(fd, bytes, size) })
}

/// The arguments must be valid for `writev`.
#[cold]
unsafe fn log_and_writev(fd: c_int, parts: *const iovec, count: c_int) -> isize {
    // The kernel writes nothing if the count is out of range.
    let accepted_count = if (0..=libc::UIO_MAXIOV).contains(&count) { count as usize } else { 0 };
    let read_buffer = |index| {
        let [address, size] = sys::read_words(parts.wrapping_add(index).addr())?;
        Some(HostBuffer { address, size })
    };
    let buffers = || (0..accepted_count).map_while(read_buffer);
    // SAFETY: the caller's promise.
    log_around_write(fd, buffers, || unsafe { writev::next()(fd, parts, count) })
}

/// Logs the lines in `buffers` if `fd` is the map, and then calls `write`.
///
/// Both closures are `Copy`, and so there is nothing to drop if the thread is cancelled.
fn log_around_write<Buffers: IntoIterator<Item = HostBuffer>>(
    fd: c_int,
    buffers: impl Fn() -> Buffers + Copy,
    write: impl Fn() -> isize + Copy,
) -> isize {
    let mut logged_size = 0_usize;
    as_guest(|| {
        if descriptors::is_map(fd) {
            for buffer in buffers() {
                map::writing(buffer.address, buffer.size);
                logged_size = logged_size.saturating_add(buffer.size);
            }
        }
    });
    let result = write();
    let written_size = result.max(0) as usize;
    if written_size < logged_size {
        as_guest(|| {
            let last_written = written_size.checked_sub(1).and_then(|offset| byte_at(buffers(), offset));
            map::fell_short(last_written);
        });
    }
    result
}

/// The byte at `offset` in all the buffers together.
fn byte_at(buffers: impl IntoIterator<Item = HostBuffer>, mut offset: usize) -> Option<u8> {
    for buffer in buffers {
        if offset < buffer.size {
            return sys::read_value(buffer.address + offset);
        }
        offset -= buffer.size;
    }
    None
}
