//! A map that is written through stdio.
//!
//! stdio calls `write` from inside libc, where no hook sees it. So the host gets a line-buffered stream that
//! calls the functions here, and they use the descriptor of the stream that libc opened.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use libc::FILE;

use super::{descriptors, map};
use crate::guard::as_guest;
use crate::sys::stdio::{CookieFunctions, descriptor, fopencookie};

unsafe extern "C-unwind" {
    fn read(fd: c_int, bytes: *mut c_void, size: usize) -> isize;
    /// This is our hook and not libc's function, since the library binds its own symbols.
    fn write(fd: c_int, bytes: *const u8, size: usize) -> isize;
}

/// What the host gets from `fopen`, which has returned `file` for these arguments.
#[inline]
pub(super) unsafe fn opened(path: *const c_char, mode: *const c_char, file: *mut FILE) -> *mut FILE {
    // SAFETY: libc has accepted the strings.
    unsafe {
        let is_map = !file.is_null()
            && writes(mode)
            && map::opened(CStr::from_ptr(path).to_bytes(), *descriptor(file));
        if is_map { wrap(file, mode) } else { file }
    }
}

/// What the host gets from `fdopen`, which has returned `file` for these arguments.
#[inline]
pub(super) unsafe fn adopted(fd: c_int, mode: *const c_char, file: *mut FILE) -> *mut FILE {
    // SAFETY: libc has accepted the string.
    unsafe {
        let must_wrap = !file.is_null() && is_map(fd) && writes(mode);
        if must_wrap { wrap(file, mode) } else { file }
    }
}

/// The mode that `setvbuf` sets. The map stays line-buffered, since a line that waits in a buffer might outlast its code.
#[inline]
pub(super) unsafe fn buffering(file: *mut FILE, wanted: c_int) -> c_int {
    // SAFETY: libc would read the stream too.
    let would_hold_lines_back = wanted == libc::_IOFBF && is_map(unsafe { *descriptor(file) });
    if would_hold_lines_back { libc::_IOLBF } else { wanted }
}

fn is_map(fd: c_int) -> bool {
    descriptors::may_be_map(fd) && as_guest(|| descriptors::is_map(fd)) == Some(true)
}

/// Whether a `mode` of `fopen` allows writing.
unsafe fn writes(mode: *const c_char) -> bool {
    // SAFETY: the caller gives a string.
    unsafe { CStr::from_ptr(mode) }.to_bytes().iter().any(|letter| b"wa+".contains(letter))
}

/// A line-buffered stream that uses the descriptor of `inner`, or `inner` itself if none can be made.
#[cold]
unsafe fn wrap(inner: *mut FILE, mode: *const c_char) -> *mut FILE {
    // SAFETY: the caller gives an open stream and its mode, and the new stream takes it over.
    let wrapped = as_guest(|| unsafe {
        let functions = CookieFunctions {
            read: Some(read_some),
            write: write_all,
            seek: Some(seek),
            close: libc::fclose,
        };
        let outer = fopencookie(inner, mode, functions);
        if outer.is_null() {
            return inner;
        }
        // C++ streams write to `fileno`, and other programs lock or sync that descriptor.
        *descriptor(outer) = *descriptor(inner);
        libc::setvbuf(outer, ptr::null_mut(), libc::_IOLBF, 0);
        outer
    });
    wrapped.unwrap_or(inner)
}

unsafe extern "C-unwind" fn read_some(inner: *mut FILE, bytes: *mut c_void, size: usize) -> isize {
    // SAFETY: stdio gives the cookie and room for that many bytes.
    unsafe { read(*descriptor(inner), bytes, size) }
}

unsafe extern "C-unwind" fn write_all(inner: *mut FILE, bytes: *const u8, size: usize) -> isize {
    let mut done = 0;
    while done < size {
        // SAFETY: stdio gives the cookie and that many bytes.
        match unsafe { write(*descriptor(inner), bytes.add(done), size - done) } {
            ..=0 => break,
            written => done += written as usize,
        }
    }
    done as isize
}

unsafe extern "C" fn seek(inner: *mut FILE, offset: *mut i64, whence: c_int) -> c_int {
    // SAFETY: stdio gives the cookie and a valid pointer.
    unsafe {
        *offset = libc::lseek64(*descriptor(inner), *offset, whence);
        if *offset < 0 { -1 } else { 0 }
    }
}
