//! Opens a process's files as soon as the kernel tells of them, on the thread that drains the rings. The engine may be
//! busy for longer than the process, its container or the file lasts.

use std::fs::File;
use std::sync::{Arc, Mutex};

use jitperf_perf_data::{Event, FileIdentity, Mmap};
use jitperf_target::{Ending, Target};
use rustc_hash::{FxHashMap, FxHashSet};

use super::jit_process::JitProcess;
use super::open_mapped;
use crate::Backing;
use crate::lifecycle::address_space_ended_by;
use crate::mapped_file::{backing_of, path_of};

/// So many files are remembered as opened before. The engine has those already.
const MOST_REMEMBERED: usize = 1024;
/// So many mappings may wait for the engine. Each takes a descriptor or a few, and the recorder needs others more.
const MOST_WAITING: usize = 512;

/// What has been opened for one mapping.
#[derive(Default)]
pub(super) struct OpenedEarly {
    /// The process as it was just after it made the mapping.
    pub(super) target: Option<Target>,
    pub(super) file: Option<File>,
    /// Only the first mapping that shows the process to generate code has this.
    pub(super) jit: Option<JitProcess>,
}

#[derive(PartialEq, Eq, Hash)]
struct EarlyFileKey {
    pid: u32,
    start: u64,
    path: Vec<u8>,
}

impl EarlyFileKey {
    fn of(mmap: &Mmap<'_>) -> Self {
        Self { pid: mmap.pid, start: mmap.range.start, path: mmap.path.to_vec() }
    }
}

/// What has been opened for the mappings that are on their way to the engine. Both threads have a clone.
#[derive(Clone, Default)]
pub struct EarlyFiles {
    by_mapping: Arc<Mutex<FxHashMap<EarlyFileKey, OpenedEarly>>>,
    /// By pid, for the processes that generate code or have inherited some.
    endings: Arc<Mutex<FxHashMap<u32, Ending>>>,
}

impl EarlyFiles {
    fn put(&self, mmap: &Mmap<'_>, opened: OpenedEarly) {
        if let Ok(mut waiting) = self.by_mapping.lock()
            && waiting.len() < MOST_WAITING
        {
            waiting.insert(EarlyFileKey::of(mmap), opened);
        }
    }

    fn watch_for_end(&self, pid: u32) {
        if let Ok(mut endings) = self.endings.lock()
            && endings.len() < MOST_WAITING
            && let Some(ending) = Ending::of(pid)
        {
            endings.insert(pid, ending);
        }
    }

    fn is_watched(&self, pid: u32) -> bool {
        self.endings.lock().is_ok_and(|endings| endings.contains_key(&pid))
    }

    pub(super) fn take_ending(&self, pid: u32) -> Option<Ending> {
        self.endings.lock().ok()?.remove(&pid)
    }

    pub(super) fn take(&self, mmap: &Mmap<'_>) -> OpenedEarly {
        let key = EarlyFileKey::of(mmap);
        self.by_mapping.lock().ok().and_then(|mut waiting| waiting.remove(&key)).unwrap_or_default()
    }
}

/// Fills [`EarlyFiles`].
#[derive(Default)]
pub struct EarlyOpener {
    files: EarlyFiles,
    /// The paths and versions of the files that have been opened lately.
    opened_before: FxHashSet<(Vec<u8>, FileIdentity)>,
    /// The processes that are known to generate code.
    jit_pids: FxHashSet<u32>,
}

impl EarlyOpener {
    pub fn files(&self) -> EarlyFiles {
        self.files.clone()
    }

    /// Must be called before the engine gets the event's record.
    pub fn observe(&mut self, event: &Event<'_>) {
        if let Event::Mmap(mmap) = event {
            self.open(mmap);
        } else if let Event::Fork { child, parent, inherits: true } = event {
            if child.pid != parent.pid && self.files.is_watched(parent.pid) {
                self.files.watch_for_end(child.pid);
            }
        } else if let Some(pid) = address_space_ended_by(event) {
            self.jit_pids.remove(&pid);
            if matches!(event, Event::Comm { .. }) {
                self.files.take_ending(pid);
            }
        }
    }

    fn open(&mut self, mmap: &Mmap<'_>) {
        let is_new_jit = JitProcess::is_shown_by(mmap) && self.jit_pids.insert(mmap.pid);
        if is_new_jit {
            self.files.watch_for_end(mmap.pid);
        }
        let version = (mmap.path.to_vec(), mmap.identity.clone());
        let is_new_file = match (backing_of(path_of(mmap.path)), &mmap.identity) {
            (Backing::Memory | Backing::Vdso, _) => false,
            (_, FileIdentity::BuildId(_)) => !self.opened_before.contains(&version),
            // Without a build id, the same inode may hold another file by now.
            _ => true,
        };
        if !is_new_jit && !is_new_file {
            return;
        }

        let Some(target) = Target::of(mmap.pid) else { return };
        let file = if is_new_file { open_mapped(&target, mmap) } else { None };
        if self.opened_before.len() == MOST_REMEMBERED {
            self.opened_before.clear();
        }
        if file.is_some() {
            self.opened_before.insert(version);
        }
        let jit = if is_new_jit { Some(JitProcess::new(target.clone())) } else { None };
        self.files.put(mmap, OpenedEarly { target: Some(target), file, jit });
    }
}
