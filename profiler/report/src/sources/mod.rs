//! The source files that a profile names, as they are now.

mod allowance;
mod maps;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use jitperf_runtimes::path_in_url;
use jitperf_target::contents;

pub use self::maps::SourceMaps;
use crate::Report;

/// A profile may name any file at all.
const LARGEST_FILE: u64 = 256 << 20;

/// A file under one of the source directories, with as much of its path as can be kept; or else where it was.
pub(crate) fn find(report: &Report, name: &str) -> Option<PathBuf> {
    let name = path_in_url(name);
    let ends = [&*name].into_iter().chain(name.match_indices('/').map(|(at, _)| &name[at + 1..]));
    let directories = &report.options.source_directories;
    let moved = ends
        .filter(|end| !end.starts_with('/'))
        .flat_map(|end| directories.iter().map(move |it| it.join(end)));
    moved.chain([PathBuf::from(&*name)]).find(|path| path.is_file())
}

pub(crate) fn read(path: &Path) -> Result<String, String> {
    contents::open_regular(path).and_then(|file| text_of(&file)).map_err(|error| error.to_string())
}

/// It reads no further than the size says, since reading a file of the kernel's may never end.
fn text_of(file: &File) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&contents::copy(file, LARGEST_FILE)?).into())
}

pub(crate) fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).ok()?.modified().ok()
}

/// Warns if a file was written after the last sample.
pub(crate) fn check_age(report: &Report, path: &Path, modified: Option<SystemTime>) {
    let end = report.stacks.span.as_ref().zip(report.stacks.epoch_offset);
    let end = end.map(|(span, offset)| {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(offset.wrapping_add(*span.end()))
    });
    if modified.zip(end).is_some_and(|(modified, end)| modified > end) {
        report.warn(&format!("{} has changed since the recording, so its lines may not fit", path.display()));
    }
}
