//! Reads Dart's listing of optimised code on its way to `/dev/null`. Only the listing has source positions and
//! inlined functions.

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use jitperf_guest::Shared;
use jitperf_positions::{DartLog, LineBuffer};

use crate::guard::as_guest;
use crate::settings::Hook;
use crate::sighting::{self, Sighting};
use crate::sys;

/// The dot in the path tells the log from any other opening of the device.
pub(super) const REDIRECT_FLAG: &CStr = c"--redirect-isolate-log-to=/dev/./null";
const PATH: &[u8] = b"/dev/./null";

/// The descriptor of the log, which Dart never closes. Until the log is open, this is one of the two values below.
static DESCRIPTOR: AtomicI32 = AtomicI32::new(NOT_DART);
const NOT_DART: c_int = c_int::MIN;
const NOT_OPEN_YET: c_int = c_int::MIN + 1;

static LISTING: Shared<ListingReader> = Shared::new();

#[derive(Default)]
struct ListingReader {
    lines: LineBuffer,
    parser: DartLog,
}

/// Notes that this process is a Dart VM that will open the log.
pub(super) fn expect() {
    DESCRIPTOR.store(NOT_OPEN_YET, Relaxed);
}

#[inline]
pub(super) fn file_opened(path: &[u8], fd: c_int) {
    if DESCRIPTOR.load(Relaxed) != NOT_DART && path == PATH {
        DESCRIPTOR.store(fd, Relaxed);
    }
}

#[inline]
pub(super) fn is_open_as(fd: c_int) -> bool {
    DESCRIPTOR.load(Relaxed) == fd && fd >= 0
}

/// Gives the parser a line of the perf map. The caller must be inside [`as_guest`].
pub(super) fn note_name(name: &[u8], address: usize, size: usize) {
    if DESCRIPTOR.load(Relaxed) != NOT_DART {
        LISTING.with(|listing| listing.parser.named(name, address, size));
    }
}

/// Reads the next piece of the listing. Each function that ends in the piece is logged again, now with its positions.
#[cold]
pub(super) fn read(address: usize, size: usize) {
    as_guest(|| {
        let Some(piece) = sys::read_bytes(address, size) else { return };
        let mut finished = Vec::new();
        LISTING.with(|ListingReader { lines, parser }| {
            lines.push(&piece, |line| finished.extend(parser.read(line)))
        });
        for function in &finished {
            if sighting::is_wanted(Hook::RuntimeLog) {
                function.with(|code| Sighting::from(code).log(Hook::RuntimeLog));
            }
        }
    });
}
