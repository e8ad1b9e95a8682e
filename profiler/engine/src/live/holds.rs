//! Takes hold of a process's files as soon as the kernel tells of them. The engine may be busy for longer than the
//! process, its container or the file lasts.

use std::fs::File;
use std::sync::{Arc, Mutex};

use jitperf_perf_data::{Event, FileIdentity, Mmap};
use jitperf_target::Target;
use rustc_hash::{FxHashMap, FxHashSet};

use super::jit::JitProcess;
use crate::Backing;
use crate::mapped_file::{backing_of, inode_of, path_of};

/// So many files are remembered as held before. The engine has those already.
const MOST_REMEMBERED: usize = 1024;
/// Each hold takes a descriptor or a few, and the recorder needs others more.
const MOST_HELD: usize = 512;

/// What was taken hold of for one mapping.
#[derive(Default)]
pub(super) struct OpenedEarly {
    /// The process as it was then.
    pub(super) target: Option<Target>,
    pub(super) file: Option<File>,
    pub(super) jit: Option<JitProcess>,
}

/// The mapping's file, or else what the process has at its path now.
pub(super) fn open_mapped(target: &Target, mmap: &Mmap<'_>) -> Option<File> {
    target.open_mapped(&mmap.range, path_of(mmap.path), inode_of(&mmap.identity)).ok()
}

/// By the mapping's pid, start and path.
type ByMapping = FxHashMap<(u32, u64, Vec<u8>), OpenedEarly>;

/// The holds of the mappings that are on their way to the engine.
#[derive(Clone, Default)]
pub struct EarlyFiles(Arc<Mutex<ByMapping>>);

impl EarlyFiles {
    fn put(&self, mmap: &Mmap<'_>, hold: OpenedEarly) {
        if let Ok(mut holds) = self.0.lock()
            && holds.len() < MOST_HELD
        {
            holds.insert((mmap.pid, mmap.range.start, mmap.path.to_vec()), hold);
        }
    }

    pub(super) fn take(&self, mmap: &Mmap<'_>) -> OpenedEarly {
        let key = (mmap.pid, mmap.range.start, mmap.path.to_vec());
        self.0.lock().ok().and_then(|mut holds| holds.remove(&key)).unwrap_or_default()
    }
}

/// The side of the thread that drains the rings.
#[derive(Default)]
pub struct EarlyOpener {
    holds: EarlyFiles,
    files: FxHashSet<(Vec<u8>, FileIdentity)>,
    jits: FxHashSet<u32>,
}

impl EarlyOpener {
    pub fn files(&self) -> EarlyFiles {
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
        let is_new_jit = JitProcess::is_shown_by(mmap) && self.jits.insert(mmap.pid);
        let key = (mmap.path.to_vec(), mmap.identity.clone());
        let is_new_file = match backing_of(path_of(mmap.path)) {
            Backing::Memory | Backing::Vdso => false,
            // Without a build id, the same inode may hold another file by now.
            _ => !matches!(mmap.identity, FileIdentity::BuildId(_)) || !self.files.contains(&key),
        };
        if !is_new_jit && !is_new_file {
            return;
        }
        let Some(target) = Target::of(mmap.pid) else { return };
        let file = if is_new_file { open_mapped(&target, mmap) } else { None };
        if self.files.len() == MOST_REMEMBERED {
            self.files.clear();
        }
        if file.is_some() {
            self.files.insert(key);
        }
        let jit = is_new_jit.then(|| JitProcess::of(target.clone()));
        self.holds.put(mmap, OpenedEarly { target: Some(target), file, jit });
    }
}
