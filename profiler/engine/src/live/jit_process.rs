//! What is known of a running process that generates code, and of its logs.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use jitperf_perf_data::Mmap;
use jitperf_target::{Target, procfs};
use rustc_hash::FxHashSet;
use rustix::param::clock_ticks_per_second;
use rustix::time::{ClockId, clock_gettime};

use crate::mapped_file::{backing_of, is_provided_by_kernel, path_of};
use crate::{Backing, SECOND};

/// A process that has executable memory of its own.
pub(super) struct JitProcess {
    pub(super) target: Target,
    /// When the process started, in nanoseconds since 1970.
    pub(super) started: u64,
    /// The device and the inode of each log that is being read.
    opened_logs: FxHashSet<(u64, u64)>,
    /// The logs that have the process's pid in their names, and have been reported as unusable.
    pub(super) refused_logs: FxHashSet<PathBuf>,
    /// Whether the process has announced a dump by mapping it.
    pub(super) has_marker: bool,
    /// Whether the last search found a perf map that an earlier process has left.
    pub(super) has_stale_map: bool,
}

impl JitProcess {
    /// Whether a mapping shows that its process generates code.
    pub(super) fn is_shown_by(mmap: &Mmap<'_>) -> bool {
        matches!(backing_of(path_of(mmap.path)), Backing::Memory | Backing::Marker(_))
            && !is_provided_by_kernel(mmap)
    }

    pub(super) fn new(target: Target) -> Self {
        let tick = SECOND / clock_ticks_per_second();
        let started =
            procfs::stat(target.pid).map_or(0, |stat| since_1970(ClockId::Boottime, stat.starttime * tick));
        Self {
            target,
            started,
            opened_logs: FxHashSet::default(),
            refused_logs: FxHashSet::default(),
            has_marker: false,
            has_stale_map: false,
        }
    }

    /// Notes that a log is read from now on. Returns false if it is being read already.
    pub(super) fn start_reading(&mut self, log: &File) -> bool {
        let Ok(metadata) = log.metadata() else { return false };
        self.opened_logs.insert((metadata.dev(), metadata.ino()))
    }
}

/// Converts a time on `clock` to nanoseconds since 1970.
pub(super) fn since_1970(clock: ClockId, time: u64) -> u64 {
    let now = |clock| Duration::try_from(clock_gettime(clock)).unwrap_or_default().as_nanos() as u64;
    let offset = now(ClockId::Realtime).saturating_sub(now(clock));
    time.saturating_add(offset)
}
