//! glibc's streams that call back in place of reading and writing a file.

use std::ffi::{c_char, c_int, c_void};

use libc::FILE;

/// `cookie_io_functions_t`, for a cookie of type `T`.
#[repr(C)]
pub(crate) struct CookieFunctions<T> {
    pub(crate) read: Option<unsafe extern "C-unwind" fn(*mut T, *mut c_void, usize) -> isize>,
    pub(crate) write: unsafe extern "C-unwind" fn(*mut T, *const u8, usize) -> isize,
    pub(crate) seek: Option<unsafe extern "C" fn(*mut T, *mut i64, c_int) -> c_int>,
    pub(crate) close: unsafe extern "C" fn(*mut T) -> c_int,
}

/// Opens a stream that calls `functions` with `cookie`. `mode` must be a string, and `cookie` must stay valid until
/// `close` is called.
pub(crate) unsafe fn fopencookie<T>(
    cookie: *mut T,
    mode: *const c_char,
    functions: CookieFunctions<T>,
) -> *mut FILE {
    unsafe extern "C" {
        fn fopencookie(
            cookie: *mut c_void,
            mode: *const c_char,
            functions: CookieFunctions<c_void>,
        ) -> *mut FILE;
    }
    // SAFETY: the caller's promise, and the type behind a pointer changes no layout.
    unsafe {
        fopencookie(
            cookie.cast(),
            mode,
            std::mem::transmute::<CookieFunctions<T>, CookieFunctions<c_void>>(functions),
        )
    }
}

/// The field that `fileno` reads. glibc's public header fixes its place.
pub(crate) fn descriptor(file: *mut FILE) -> *mut c_int {
    const WORDS_BEFORE_FILENO: usize = 14;
    file.cast::<usize>().wrapping_add(WORDS_BEFORE_FILENO).cast()
}
