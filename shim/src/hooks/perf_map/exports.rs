//! The functions of libc through which a map is opened and written.
//!
//! A cancelled thread unwinds through these, so they hold nothing that needs dropping while libc runs. The
//! mode of `open` is variadic, but on these CPUs it arrives as a fixed argument would.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use libc::{FILE, iovec};

use super::{descriptors, map, stream};
use crate::guard::as_guest;
use crate::runtimes;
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
        |next| if descriptors::may_be_map(fd) || runtimes::is_log(fd) { write_suspect(fd, bytes, size) } else { next(fd, bytes, size) };
    [writev] (fd: c_int, parts: *const iovec, count: c_int) -> isize =
        |next| if descriptors::may_be_map(fd) { writev_suspect(fd, parts, count) } else { next(fd, parts, count) };
}

/// If `fd` is valid, `path` must be a string.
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

#[cold]
unsafe fn write_suspect(fd: c_int, bytes: *const c_void, size: usize) -> isize {
    runtimes::log_written(fd, bytes.addr(), size);
    // SAFETY: the arguments are the host's.
    watched(fd, || [(bytes.addr(), size)], || unsafe { write::next()(fd, bytes, size) })
}

#[cold]
unsafe fn writev_suspect(fd: c_int, parts: *const iovec, count: c_int) -> isize {
    let part = |index| sys::read_words(parts.wrapping_add(index).addr()).map(<(_, _)>::from);
    let accepted = if (0..=libc::UIO_MAXIOV).contains(&count) { count as usize } else { 0 };
    // SAFETY: the arguments are the host's.
    watched(fd, || (0..accepted).map_while(part), || unsafe { writev::next()(fd, parts, count) })
}

/// Logs the `parts`, each an address and a size, if `fd` is the map. Then writes them.
fn watched<P>(fd: c_int, parts: impl Fn() -> P + Copy, write: impl Fn() -> isize + Copy) -> isize
where
    P: IntoIterator<Item = (usize, usize)>,
{
    let mut total = 0_usize;
    as_guest(|| {
        for (address, size) in descriptors::is_map(fd).then(parts).into_iter().flatten() {
            map::writing(address, size);
            total = total.saturating_add(size);
        }
    });
    let result = write();
    let written = result.max(0) as usize;
    if written < total {
        as_guest(|| map::fell_short(written.checked_sub(1).and_then(|last| byte_at(parts(), last))));
    }
    result
}

fn byte_at(parts: impl IntoIterator<Item = (usize, usize)>, mut offset: usize) -> Option<u8> {
    for (address, size) in parts {
        if offset < size {
            return sys::read_value(address + offset);
        }
        offset -= size;
    }
    None
}
