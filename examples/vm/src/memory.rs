//! Makes code executable, and runs it.
#![allow(unsafe_code)]

use std::{io, mem, ptr, slice};

use libc::{MAP_ANONYMOUS, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE};

const PAGE: usize = 4096;

/// Copies the code to pages of its own, which are never freed.
pub(crate) fn install(code: &[u8], on_heap: bool) -> io::Result<&'static [u8]> {
    let size = code.len().next_multiple_of(PAGE);
    // SAFETY: the pages are fresh, large enough, and checked for failure before they are used.
    unsafe {
        let pages = match on_heap {
            true => libc::aligned_alloc(PAGE, size),
            false => {
                libc::mmap(ptr::null_mut(), size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
            }
        };
        if pages.is_null() || pages == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        ptr::copy_nonoverlapping(code.as_ptr(), pages.cast(), code.len());
        match libc::mprotect(pages, size, PROT_READ | PROT_EXEC) {
            0 => Ok(slice::from_raw_parts(pages.cast(), code.len())),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// `function` must be one of the JIT's, in installed code.
pub(crate) fn entry(function: &'static [u8]) -> extern "C" fn(u64) -> u64 {
    // SAFETY: the JIT emits only functions of this type, and they touch no memory but their own frames.
    unsafe { mem::transmute(function.as_ptr()) }
}
