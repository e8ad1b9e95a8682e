//! A runtime's log that never reaches a file: each line is read as the runtime writes it.
//!
//! So the code is logged while its bytes are there, and nothing piles up on disk.

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use jitperf_positions::{LineBuffer, V8Log};
use libc::FILE;

use crate::guard::as_guest;
use crate::settings::Hook;
use crate::sighting::{self, Sighting};
use crate::sys::stdio::{Functions, descriptor, fopencookie};

/// V8 puts the isolate's address in front.
pub(super) const V8_LOG: &str = "jitperf-v8.log";

/// V8 wants the log's descriptor to be a regular file's, or else it writes the log to standard output.
static STAND_IN: AtomicI32 = AtomicI32::new(-1);

#[derive(Default)]
struct Log {
    lines: LineBuffer,
    v8: V8Log,
}

/// Whether the runtime can be told to open its log.
pub(super) fn prepare() -> bool {
    /// Clear of the numbers that a program expects to be free or to be given.
    const LOWEST: c_int = 64;
    // SAFETY: the name is a string, and the descriptor is ours.
    unsafe {
        let file = libc::memfd_create(c"jitperf".as_ptr(), libc::MFD_CLOEXEC);
        STAND_IN.store(libc::fcntl(file, libc::F_DUPFD_CLOEXEC, LOWEST), Relaxed);
        libc::close(file);
    }
    STAND_IN.load(Relaxed) >= 0
}

/// What `fopen` gives in place of the log. `path` must be null or a string.
#[inline]
pub(crate) unsafe fn open_log(path: *const c_char) -> Option<*mut FILE> {
    let stand_in = STAND_IN.load(Relaxed);
    // SAFETY: the caller's promise.
    let is_log =
        || !path.is_null() && unsafe { CStr::from_ptr(path) }.to_bytes().ends_with(V8_LOG.as_bytes());
    (stand_in >= 0 && is_log()).then(|| open(stand_in))
}

#[cold]
fn open(stand_in: c_int) -> *mut FILE {
    const LOCKED_BY_CALLER: c_int = 2;
    unsafe extern "C" {
        fn __fsetlocking(file: *mut FILE, by_whom: c_int) -> c_int;
    }
    let functions = Functions { read: None, write, seek: None, close };
    // SAFETY: the box is freed by `close` alone, and the stream is new.
    unsafe {
        let file = fopencookie(Box::into_raw(Box::default()), c"w".as_ptr(), functions);
        if !file.is_null() {
            *descriptor(file) = stand_in;
            // V8 has a lock of its own, and writes a script's source one character at a time.
            __fsetlocking(file, LOCKED_BY_CALLER);
        }
        file
    }
}

unsafe extern "C-unwind" fn write(log: *mut Log, bytes: *const u8, size: usize) -> isize {
    // SAFETY: stdio gives the cookie and that many bytes, to one thread at a time.
    let (Log { lines, v8 }, piece) = unsafe { (&mut *log, std::slice::from_raw_parts(bytes, size)) };
    as_guest(|| {
        lines.push(piece, |line| {
            v8.read(line, &mut |code| {
                if sighting::is_wanted(Hook::RuntimeLog) {
                    Sighting::from(code).log(Hook::RuntimeLog);
                }
            });
        });
    });
    size as isize
}

unsafe extern "C" fn close(log: *mut Log) -> c_int {
    // SAFETY: stdio gives the cookie for the last time.
    drop(unsafe { Box::from_raw(log) });
    0
}
