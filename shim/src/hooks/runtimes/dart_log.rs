//! Reads Dart's listing of optimised code on its way to `/dev/null`.

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use jitperf_guest::Shared;
use jitperf_positions::{DartLog, LineBuffer};

use crate::guard::as_guest;
use crate::settings::Hook;
use crate::sighting::{self, Sighting};
use crate::sys;

/// The dot tells this from any other opening of the device.
pub(super) const FLAG: &CStr = c"--redirect-isolate-log-to=/dev/./null";
const PATH: &[u8] = b"/dev/./null";

const NOT_DART: c_int = c_int::MIN;
const EXPECTED: c_int = c_int::MIN + 1;
/// Dart never closes it.
static DESCRIPTOR: AtomicI32 = AtomicI32::new(NOT_DART);
static LOG: Shared<(LineBuffer, DartLog)> = Shared::new();

pub(super) fn expect() {
    DESCRIPTOR.store(EXPECTED, Relaxed);
}

#[inline]
pub(crate) fn opened(path: &[u8], fd: c_int) {
    if DESCRIPTOR.load(Relaxed) != NOT_DART && path == PATH {
        DESCRIPTOR.store(fd, Relaxed);
    }
}

#[inline]
pub(crate) fn is(fd: c_int) -> bool {
    DESCRIPTOR.load(Relaxed) == fd && fd >= 0
}

/// Notes a line of the perf map. Only under the guard.
pub(crate) fn named(name: &[u8], address: usize, size: usize) {
    if DESCRIPTOR.load(Relaxed) != NOT_DART {
        LOG.with(|(_, log)| log.named(name, address, size));
    }
}

/// Logs each function again whose listing ends in these bytes, now with its positions.
#[cold]
pub(crate) fn writing(address: usize, size: usize) {
    as_guest(|| {
        let (piece, mut finished) = (sys::read_bytes(address, size)?, Vec::new());
        LOG.with(|(lines, log)| lines.push(&piece, |line| finished.extend(log.read(line))));
        for code in finished.iter().filter(|_| sighting::is_wanted(Hook::RuntimeLog)) {
            code.with(|code| Sighting::from(code).log(Hook::RuntimeLog));
        }
        Some(())
    });
}
