//! Takes hold of a process's files as soon as the kernel tells of them. The engine may be busy for longer than the
//! process, its container or the file lasts.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use jitperf_perf_data::{Event, FileIdentity, Mmap};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::{Mode, OFlags};

use super::jit::Jit;
use super::procfs;
use crate::Backing;
use crate::mapped_file::{backing_of, path_of};

/// So many files are remembered as held before. The engine has those already.
const MOST_REMEMBERED: usize = 1024;
/// Each hold takes a descriptor, and the recorder needs others more.
const MOST_HELD: usize = 512;

/// Keeps a file or a directory within reach. Making one reads nothing from the disk.
pub(super) struct Handle(OwnedFd);

impl Handle {
    pub(super) fn of(path: &Path) -> Option<Self> {
        rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok().map(Self)
    }

    pub(super) fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

/// What was taken hold of for one mapping.
#[derive(Default)]
pub(super) struct Hold {
    pub(super) file: Option<Handle>,
    pub(super) jit: Option<Jit>,
}

/// By the mapping's pid, start and path.
type ByMapping = FxHashMap<(u32, u64, Vec<u8>), Hold>;

/// The holds of the mappings that are on their way to the engine.
#[derive(Clone, Default)]
pub struct Holds(Arc<Mutex<ByMapping>>);

impl Holds {
    fn put(&self, mmap: &Mmap<'_>, hold: Hold) {
        if let Ok(mut holds) = self.0.lock()
            && holds.len() < MOST_HELD
        {
            holds.insert((mmap.pid, mmap.range.start, mmap.path.to_vec()), hold);
        }
    }

    pub(super) fn take(&self, mmap: &Mmap<'_>) -> Hold {
        let key = (mmap.pid, mmap.range.start, mmap.path.to_vec());
        self.0.lock().ok().and_then(|mut holds| holds.remove(&key)).unwrap_or_default()
    }
}

/// The side of the thread that drains the rings.
#[derive(Default)]
pub struct Holder {
    holds: Holds,
    files: FxHashSet<(Vec<u8>, FileIdentity)>,
    jits: FxHashSet<u32>,
}

impl Holder {
    pub fn holds(&self) -> Holds {
        self.holds.clone()
    }

    /// To be called before the engine gets the record.
    pub fn observe(&mut self, event: &Event<'_>) {
        match *event {
            Event::Mmap(ref mmap) => self.hold(mmap),
            Event::Comm { pid, is_exec: true, .. } => drop(self.jits.remove(&pid)),
            Event::Exit(task) if task.pid == task.tid => drop(self.jits.remove(&task.pid)),
            _ => {}
        }
    }

    fn hold(&mut self, mmap: &Mmap<'_>) {
        let (pid, path) = (mmap.pid, path_of(mmap.path));
        let jit = (Jit::is_shown_by(mmap) && self.jits.insert(pid)).then(|| Jit::of(pid));
        let key = (mmap.path.to_vec(), mmap.identity.clone());
        let is_wanted = match backing_of(path) {
            Backing::Memory | Backing::Vdso => false,
            // Without a build id, the same inode may hold another file by now.
            _ => !matches!(mmap.identity, FileIdentity::BuildId(_)) || !self.files.contains(&key),
        };
        let own = || {
            Handle::of(&procfs::mapped_file(pid, &mmap.range))
                .or_else(|| Handle::of(&procfs::seen_by(pid, path)))
        };
        let file = is_wanted.then(own).flatten();
        if self.files.len() == MOST_REMEMBERED {
            self.files.clear();
        }
        self.files.extend(file.is_some().then_some(key));
        if file.is_some() || jit.is_some() {
            self.holds.put(mmap, Hold { file, jit });
        }
    }
}
