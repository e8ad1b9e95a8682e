//! V8's log, which never reaches a file: each line is read as V8 writes it.
//!
//! So the code is logged while its bytes are there, and nothing piles up on disk.

use std::ffi::{CStr, c_char, c_int};
use std::slice;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use jitperf_positions::{LineBuffer, V8Log};
use libc::FILE;

use super::files::OwnFiles;
use crate::guard::as_guest;
use crate::settings::Hook;
use crate::sighting::{self, Sighting};
use crate::sys::stdio::{CookieFunctions, descriptor, fopencookie};

/// The flags that make V8 open this log. Call [`prepare`] first.
pub(crate) const FLAGS: [&str; 2] = ["--log-code", LOGFILE_FLAG];
const LOGFILE_FLAG: &str = "--logfile=jitperf-v8.log";
/// How the log's path ends. V8 puts the isolate's address in front.
const FILE_NAME: &str = LOGFILE_FLAG.split_at("--logfile=".len()).1;

/// The descriptor of an empty file in memory, or -1. The log's stream needs the descriptor of a regular file, or else
/// V8 writes the log to standard output.
static STAND_IN: AtomicI32 = AtomicI32::new(-1);

/// The state behind one stream.
#[derive(Default)]
struct LogReader {
    lines: LineBuffer,
    parser: V8Log,
}

/// Makes the stand-in file. Returns whether V8 may be given [`FLAGS`].
pub(crate) fn prepare() -> bool {
    /// A program may expect lower descriptors to be free, or to be the next that it gets.
    const LOWEST_DESCRIPTOR: c_int = 64;
    // SAFETY: the name is a string, and the descriptor is ours.
    unsafe {
        let file = libc::memfd_create(c"jitperf".as_ptr(), libc::MFD_CLOEXEC);
        STAND_IN.store(libc::fcntl(file, libc::F_DUPFD_CLOEXEC, LOWEST_DESCRIPTOR), Relaxed);
        libc::close(file);
    }
    STAND_IN.load(Relaxed) >= 0
}

/// Opens our stream if `path` names the log. `path` must be null or a string.
#[inline]
pub(super) unsafe fn open_if_named(path: *const c_char) -> Option<*mut FILE> {
    let stand_in = STAND_IN.load(Relaxed);
    if stand_in < 0 || path.is_null() {
        return None;
    }
    // SAFETY: the caller's promise.
    let path = unsafe { CStr::from_ptr(path) }.to_bytes();
    if path.ends_with(FILE_NAME.as_bytes()) { Some(open(stand_in)) } else { None }
}

#[cold]
fn open(stand_in: c_int) -> *mut FILE {
    const FSETLOCKING_BYCALLER: c_int = 2;
    unsafe extern "C" {
        fn __fsetlocking(file: *mut FILE, by_whom: c_int) -> c_int;
    }
    let functions = CookieFunctions { read: None, write, seek: None, close };
    // SAFETY: the box is freed by `close` alone, and the stream is new.
    unsafe {
        let file = fopencookie(Box::into_raw(Box::default()), c"w".as_ptr(), functions);
        if !file.is_null() {
            *descriptor(file) = stand_in;
            // V8 has a lock of its own, and writes a script's source one character at a time.
            __fsetlocking(file, FSETLOCKING_BYCALLER);
        }
        file
    }
}

unsafe extern "C-unwind" fn write(reader: *mut LogReader, bytes: *const u8, size: usize) -> isize {
    // SAFETY: stdio gives the cookie to one thread at a time.
    let LogReader { lines, parser } = unsafe { &mut *reader };
    // SAFETY: stdio gives that many bytes.
    let piece = unsafe { slice::from_raw_parts(bytes, size) };
    as_guest(|| {
        lines.push(piece, |line| {
            parser.read(line, &OwnFiles, &mut |code| {
                if sighting::is_wanted(Hook::RuntimeLog) {
                    Sighting::from(code).log(Hook::RuntimeLog);
                }
            });
        });
    });
    size as isize
}

unsafe extern "C" fn close(reader: *mut LogReader) -> c_int {
    // SAFETY: stdio gives the cookie for the last time.
    drop(unsafe { Box::from_raw(reader) });
    0
}
