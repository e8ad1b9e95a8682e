//! Recognises the perf map when it is opened, and logs its lines as they are written.

use std::slice;

use jitdump_format::PerfMapLine;
use jitperf_guest::Shared;

use super::descriptors;
use super::lines::Splitter;
use crate::guard::as_guest;
use crate::hooks::nameless::{self, Fde};
use crate::hooks::unmap;
use crate::settings::Hook;
use crate::sighting::{self, Sighting};
use crate::{runtimes, sys};

static SPLITTER: Shared<Splitter> = Shared::new();

/// Watches a file that was just opened for writing, if it is this process's map. Returns whether it is.
#[inline]
pub(super) fn opened(path: &[u8], fd: i32) -> bool {
    unmap::opened(path);
    path.ends_with(b".map") && as_guest(|| watch(path, fd)) == Some(true)
}

#[cold]
fn watch(path: &[u8], fd: i32) -> bool {
    sys::file_name(path) == format!("perf-{}.map", std::process::id()).as_bytes()
        && Hook::PerfMap.is_on()
        && descriptors::watch(fd)
}

/// Logs the lines that end in the `size` bytes at `address`.
pub(super) fn writing(address: usize, size: usize) {
    const PIECE: usize = 1 << 16;
    for start in (0..size).step_by(PIECE) {
        let Some(piece) = sys::read_bytes(address + start, PIECE.min(size - start)) else { return };
        let lines = SPLITTER.with(|splitter| splitter.whole_lines(&piece));
        if sighting::is_wanted(Hook::PerfMap) {
            for line in lines.split(|&byte| byte == b'\n') {
                log_line(line);
            }
        }
    }
}

/// Notes that the file has not taken all that [`writing`] saw, and the rest may come again.
pub(super) fn fell_short(last_written: Option<u8>) {
    SPLITTER.with(|splitter| splitter.fell_short(last_written));
}

fn log_line(line: &[u8]) {
    match PerfMapLine::parse(line) {
        PerfMapLine::Blank => {}
        PerfMapLine::Function { address, size, name } => match (address.try_into(), size.try_into()) {
            (Ok(address), Ok(size)) => log_function(name, address, size),
            _ => skip(line),
        },
        PerfMapLine::Malformed => skip(line),
    }
}

fn skip(line: &[u8]) {
    Hook::PerfMap.debug(format_args!("skipped \"{}\": not START SIZE NAME", line.escape_ascii()));
}

fn log_function(name: &[u8], address: usize, size: usize) {
    runtimes::perf_map_line(name, address, size);
    // The JIT may have registered unwind rules for this function before it named the function.
    let first_byte = address..address.saturating_add(1);
    let fdes = nameless::take(slice::from_ref(&first_byte));
    let rules = fdes.first().map(Fde::table);
    Sighting { name, address, size, rules, ..Sighting::default() }.log(Hook::PerfMap);
}
