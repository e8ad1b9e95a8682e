//! Where a running process keeps its logs of code.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jitperf_perf_data::Mmap;
use rustc_hash::FxHashSet;
use rustix::param::clock_ticks_per_second;
use rustix::time::{ClockId, clock_gettime};

use super::holds::Handle;
use super::procfs;
use crate::mapped_file::{backing_of, path_of};
use crate::{Backing, SECOND};

/// A process that has executable memory of its own.
pub(super) struct Jit {
    /// Its pid in its own namespace, by which it names its files.
    pub(super) own_pid: u32,
    /// Its `/tmp`, which this keeps within reach after a container has ended.
    tmp: Option<Handle>,
    /// The device and the inode of each log that is being read.
    opened: FxHashSet<(u64, u64)>,
    pub(super) has_marker: bool,
    /// When the process started, in nanoseconds since 1970.
    pub(super) started: u64,
    pub(super) has_stale_map: bool,
}

impl Jit {
    /// Whether a mapping shows its process to be one. The kernel's own, such as `[vsyscall]`, do not.
    pub(super) fn is_shown_by(mmap: &Mmap<'_>) -> bool {
        matches!(backing_of(path_of(mmap.path)), Backing::Memory | Backing::Marker(_))
            && !mmap.path.starts_with(b"[v")
    }

    pub(super) fn of(pid: u32) -> Self {
        let tmp = Handle::of(&procfs::seen_by(pid, Path::new("/tmp")));
        Self {
            own_pid: procfs::own_pid(pid).unwrap_or(pid),
            tmp,
            opened: FxHashSet::default(),
            has_marker: false,
            started: procfs::stat(pid).map_or(0, |it| {
                since_1970(ClockId::Boottime, it.starttime * (SECOND / clock_ticks_per_second()))
            }),
            has_stale_map: false,
        }
    }

    /// Where one of its files can be reached.
    pub(super) fn reach(&self, pid: u32, path: &Path) -> PathBuf {
        match (&self.tmp, path.strip_prefix("/tmp")) {
            (Some(tmp), Ok(rest)) => tmp.path().join(rest),
            _ if Path::new(&format!("/proc/{pid}/root/.")).exists() => procfs::seen_by(pid, path),
            // It has ended, and most likely shared our view.
            _ => path.to_owned(),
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
