//! Logs each line that the process writes to its own `perf-PID.map`.
//!
//! A line is logged before it is written, so that a kill leaves none that the dump lacks.

mod descriptors;
mod exports;
mod lines;
mod stream;

use std::slice;

pub(super) use exports::find_libc;
use lines::{Entry, Splitter};

use super::frames;
use crate::settings::Hook;
use crate::sighting::{self, Sighting};
use crate::sys::{self, Shared};

static SPLITTER: Shared<Splitter> = Shared::new();

/// Watches a file that was just opened for writing, if it is this process's map.
#[inline]
fn opened(path: &[u8], fd: i32) -> bool {
    path.ends_with(b".map") && sys::as_guest(|| watch(path, fd)) == Some(true)
}

#[cold]
fn watch(path: &[u8], fd: i32) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
    name == format!("perf-{}.map", std::process::id()).as_bytes()
        && Hook::PerfMap.is_on()
        && descriptors::watch(fd)
}

/// Logs the lines that end in the `size` bytes at `address`.
fn writing(address: usize, size: usize) {
    const PIECE: usize = 1 << 16;
    for start in (0..size).step_by(PIECE) {
        let Some(piece) = sys::read_bytes(address + start, PIECE.min(size - start)) else { return };
        let lines = SPLITTER.with(|splitter| splitter.whole_lines(&piece));
        if sighting::is_wanted(Hook::PerfMap) {
            lines.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty()).for_each(log);
        }
    }
}

/// The file has not taken all that [`writing`] saw, and the rest may come again.
fn fell_short(last_written: Option<u8>) {
    SPLITTER.with(|splitter| splitter.fell_short(last_written));
}

fn log(line: &[u8]) {
    let Some(Entry { address, size, name }) = Entry::parse(line) else {
        return Hook::PerfMap.debug(format_args!("skipped \"{}\": not START SIZE NAME", line.escape_ascii()));
    };
    let fdes = frames::take_nameless(slice::from_ref(&(address..address.saturating_add(1))));
    let rules = fdes.first().map(frames::Fde::table);
    Sighting { name, address, size, rules, ..Sighting::default() }.log(Hook::PerfMap);
}
