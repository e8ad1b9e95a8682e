//! What is done when the map is opened and written.

use std::slice;

use jitdump_format::PerfMapLine;
use jitperf_guest::Shared;

use super::descriptors;
use super::lines::Splitter;
use crate::guard::as_guest;
use crate::hooks::nameless::{self, Fde};
use crate::settings::Hook;
use crate::sighting::{self, Sighting};
use crate::{runtimes, sys};

static SPLITTER: Shared<Splitter> = Shared::new();

/// Watches a file that was just opened for writing, if it is this process's map.
#[inline]
pub(super) fn opened(path: &[u8], fd: i32) -> bool {
    crate::hooks::unmap::opened(path);
    path.ends_with(b".map") && as_guest(|| watch(path, fd)) == Some(true)
}

#[cold]
fn watch(path: &[u8], fd: i32) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
    name == format!("perf-{}.map", std::process::id()).as_bytes()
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
            lines.split(|&byte| byte == b'\n').for_each(log);
        }
    }
}

/// The file has not taken all that [`writing`] saw, and the rest may come again.
pub(super) fn fell_short(last_written: Option<u8>) {
    SPLITTER.with(|splitter| splitter.fell_short(last_written));
}

fn log(line: &[u8]) {
    let function = match PerfMapLine::parse(line) {
        PerfMapLine::Blank => return,
        PerfMapLine::Function { address, size, name } => {
            address.try_into().ok().zip(size.try_into().ok()).map(|place| (place, name))
        }
        PerfMapLine::Malformed => None,
    };
    let Some(((address, size), name)) = function else {
        return Hook::PerfMap.debug(format_args!("skipped \"{}\": not START SIZE NAME", line.escape_ascii()));
    };
    runtimes::perf_map_line(name, address, size);
    let fdes = nameless::take(slice::from_ref(&(address..usize::saturating_add(address, 1))));
    let rules = fdes.first().map(Fde::table);
    Sighting { name, address, size, rules, ..Sighting::default() }.log(Hook::PerfMap);
}
