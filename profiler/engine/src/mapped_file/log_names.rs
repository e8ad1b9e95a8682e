//! Dumps and perf maps that are tied to a process by the pid in their names.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::SECOND;

pub fn perf_map_path(pid: u32) -> PathBuf {
    format!("/tmp/perf-{pid}.map").into()
}

/// Where a dump is looked for if its writer has not announced it by a mapping.
pub(crate) fn unmarked_dump_path(pid: u32) -> PathBuf {
    format!("/tmp/jit-{pid}.dump").into()
}

/// The number in a file name such as `jit-12.dump`, `jit-12-a.dump` or `perf-12.map`.
pub fn pid_in_name(path: &Path, prefix: &str, suffix: &str) -> Option<u32> {
    let middle = path.file_name()?.to_str()?.strip_prefix(prefix)?.strip_suffix(suffix)?;
    middle.split('-').next()?.parse().ok()
}

pub fn pid_of_dump(path: &Path) -> Option<u32> {
    pid_in_name(path, "jit-", ".dump")
}

pub fn pid_of_perf_map(path: &Path) -> Option<u32> {
    pid_in_name(path, "perf-", ".map")
}

/// Whether a file was last written before `time`, which is in nanoseconds since 1970. A log that is older than its
/// process has been left by an earlier process with the same pid.
pub(crate) fn is_older(file: &File, time: u64) -> bool {
    /// A file's times come from a clock that moves in ticks of at most this many nanoseconds.
    const TICK: i128 = 20_000_000;

    let Ok(metadata) = file.metadata() else { return false };
    let written = i128::from(metadata.mtime()) * i128::from(SECOND) + i128::from(metadata.mtime_nsec());
    written + TICK < time.into()
}
