//! The source files that a profile names, as they are now.

mod limits;
mod loading;
mod maps;
mod script_map;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use jitperf_runtimes::path_in_url;
use jitperf_target::contents;

pub use self::maps::SourceMaps;
use crate::Report;

/// This limit is needed because a profile may name any file at all.
const LARGEST_FILE: u64 = 256 << 20;

/// Looks for a file under the source directories, with as much of the end of its path as possible; and then at
/// the path that it had.
pub(crate) fn find(report: &Report, name: &str) -> Option<PathBuf> {
    let name = path_in_url(name);
    let after_each_slash = name.match_indices('/').map(|(slash, _)| &name[slash + 1..]);
    let ends = [&*name].into_iter().chain(after_each_slash);
    for end in ends.filter(|end| !end.starts_with('/')) {
        for directory in &report.options.source_directories {
            let path = directory.join(end);
            if path.is_file() {
                return Some(path);
            }
        }
    }
    let path = PathBuf::from(&*name);
    path.is_file().then_some(path)
}

pub(crate) fn read(path: &Path) -> Result<String, String> {
    contents::open_regular(path).and_then(|file| text_of(&file)).map_err(|error| error.to_string())
}

/// Reads no further than the file's size, since reading a file of the kernel's may never end.
/// Compilers take a lone carriage return for the end of a line too.
fn text_of(file: &File) -> io::Result<String> {
    let bytes = contents::copy(file, LARGEST_FILE)?;
    Ok(with_plain_line_ends(&encoding_rs::UTF_8.decode(&bytes).0))
}

fn with_plain_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

pub(crate) fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).ok()?.modified().ok()
}

/// Warns if a file was written after the last sample.
pub(crate) fn check_age(report: &Report, path: &Path, modified: Option<SystemTime>) {
    if let Some(modified) = modified
        && let Some(span) = &report.stacks.span
        && let Some(epoch_offset) = report.stacks.epoch_offset
        && modified > SystemTime::UNIX_EPOCH + Duration::from_nanos(epoch_offset.wrapping_add(*span.end()))
    {
        report.warn(&format!("{} has changed since the recording, so its lines may not fit", path.display()));
    }
}
