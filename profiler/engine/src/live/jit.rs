//! Where a running process keeps its logs of code.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use jitperf_perf_data::Mmap;
use jitperf_target::{Target, procfs};
use rustc_hash::FxHashSet;
use rustix::param::clock_ticks_per_second;
use rustix::time::{ClockId, clock_gettime};

use crate::mapped_file::{backing_of, path_of};
use crate::{Backing, SECOND};

/// A process that has executable memory of its own.
pub(super) struct JitProcess {
    pub(super) target: Target,
    /// The device and the inode of each log that is being read.
    opened: FxHashSet<(u64, u64)>,
    pub(super) has_marker: bool,
    /// When the process started, in nanoseconds since 1970.
    pub(super) started: u64,
    pub(super) has_stale_map: bool,
    /// The logs that it seems to have, and that have been reported as unusable.
    pub(super) refused: FxHashSet<PathBuf>,
}

impl JitProcess {
    /// Whether a mapping shows its process to be one. The kernel's own, such as `[vsyscall]`, do not.
    pub(super) fn is_shown_by(mmap: &Mmap<'_>) -> bool {
        matches!(backing_of(path_of(mmap.path)), Backing::Memory | Backing::Marker(_))
            && !mmap.path.starts_with(b"[v")
    }

    pub(super) fn of(target: Target) -> Self {
        let tick = SECOND / clock_ticks_per_second();
        let started =
            procfs::stat(target.pid).map_or(0, |it| since_1970(ClockId::Boottime, it.starttime * tick));
        Self {
            target,
            opened: FxHashSet::default(),
            has_marker: false,
            started,
            has_stale_map: false,
            refused: FxHashSet::default(),
        }
    }

    pub(super) fn is_new(&mut self, file: &File) -> bool {
        file.metadata().is_ok_and(|metadata| self.opened.insert((metadata.dev(), metadata.ino())))
    }
}

pub(super) fn since_1970(clock: ClockId, time: u64) -> u64 {
    let now = |clock| Duration::try_from(clock_gettime(clock)).unwrap_or_default().as_nanos() as u64;
    now(ClockId::Realtime).saturating_sub(now(clock)).saturating_add(time)
}
