//! One address space: its mappings, its JIT code and its threads, as they are now.

mod jit_code;
mod locate;
mod threads;

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::rc::Rc;

use jitperf_code::{Change, CodeMove, Effect, ModuleId};
use jitperf_target::Target;

use self::jit_code::JitCode;
use self::locate::LocationCache;
pub use self::threads::NamedThread;
use self::threads::ThreadTable;
use crate::detection::Detection;
use crate::feed::SharedFeed;
use crate::search::CallerEvidence;
use crate::{Backing, Mapping, Placement, RangeMap};

/// Identifies an address space. A pid gets a new id at an `exec`, and when the pid is reused.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessId(pub(crate) u64);

pub struct Process {
    pub id: ProcessId,
    pub pid: u32,
    /// Whether the process is a fork that has not called `exec`.
    pub is_fork: bool,
    /// Whether the process was found in a sandbox while it ran code that no log names.
    pub is_sandboxed: bool,
    /// The process's view of the file system, if it was seen running and has generated code.
    pub target: Option<Target>,
    /// How the process has ended, if it has generated code and the kernel tells.
    pub exit_status: Option<ExitStatus>,

    /// The first thread.
    pub leader: Rc<NamedThread>,
    pub(crate) threads: ThreadTable,

    pub mappings: RangeMap<Rc<Mapping>>,
    /// The first binary that the process mapped, which is never unloaded.
    pub(crate) program: Option<ModuleId>,
    /// The anonymous mapping that code was last placed in. The next function is likely to lie there too.
    known_anonymous: Range<u64>,
    jit_code: JitCode,
    cache: LocationCache,

    pub(crate) feeds: Vec<SharedFeed>,
    /// The address space is known to have lasted until this time. Later records of a dump may be the next program's.
    pub(crate) lasts_until: u64,
    /// The number of the round in which further logs were last looked for.
    pub(crate) last_search_for_logs: u64,

    pub(crate) detection: Detection,
    pub(crate) evidence: CallerEvidence,
}

/// A dump has logged a move of code that was never loaded.
pub(crate) struct StrayMove {
    /// Where the record is in the dump.
    pub(crate) offset: u64,
}

impl Process {
    pub(crate) fn new(id: ProcessId, leader: Rc<NamedThread>) -> Self {
        Self {
            id,
            pid: leader.pid,
            is_fork: false,
            is_sandboxed: false,
            target: None,
            exit_status: None,
            threads: ThreadTable::new(Rc::clone(&leader)),
            leader,
            mappings: RangeMap::default(),
            program: None,
            known_anonymous: 0..0,
            jit_code: JitCode::default(),
            cache: LocationCache::default(),
            feeds: Vec::new(),
            lasts_until: u64::MAX,
            last_search_for_logs: 0,
            detection: Detection::default(),
            evidence: CallerEvidence::default(),
        }
    }

    pub(crate) fn fork(&self, id: ProcessId, pid: u32) -> Self {
        Self {
            is_fork: true,
            mappings: self.mappings.clone(),
            program: self.program,
            jit_code: self.jit_code.inherited(),
            feeds: self.feeds.clone(),
            detection: self.detection.clone(),
            ..Self::new(id, NamedThread::new_leader(pid))
        }
    }

    /// Whether all its threads are known to have ended.
    pub fn has_exited(&self) -> bool {
        self.threads.have_all_exited()
    }

    /// The dumps that name code which it has inherited through a fork.
    pub fn inherited_dumps(&self) -> Vec<PathBuf> {
        let feeds = self.feeds.iter().map(|feed| feed.borrow());
        feeds
            .filter(|feed| feed.is_dump() && !feed.is_owned_by(self))
            .map(|feed| feed.log.path().to_owned())
            .collect()
    }

    /// Whether a dump or a perf map describes it.
    pub fn has_logs(&self) -> bool {
        !self.feeds.is_empty()
    }

    /// What the logs have placed in its memory. A function that others hide in part may come more than once.
    pub(crate) fn logged_functions(&self) -> impl Iterator<Item = &Placement> {
        let logs = [&self.jit_code.loaded, &self.jit_code.from_perf_maps];
        logs.into_iter().flat_map(|log| log.overlapping(0..u64::MAX)).map(|(_, placement)| placement)
    }

    pub(crate) fn map(&mut self, mapping: Mapping) {
        self.detection.note_mapped(&mapping.file);
        if mapping.file.backing == Backing::File {
            self.program.get_or_insert(mapping.file.id);
            self.unload_code_under(&mapping);
        }
        self.known_anonymous = 0..0;
        self.jit_code.start_new_generation();
        let mut hides_file = false;
        self.mappings.insert(mapping.range.clone(), Rc::new(mapping), |old| {
            hides_file |= old.file.backing != Backing::Memory;
        });
        if hides_file {
            self.cache.clear();
        }
    }

    /// Ends the JIT code over which a library is loaded. That code has been freed, but not every dump says so.
    fn unload_code_under(&mut self, mapping: &Mapping) {
        let range = mapping.range.clone();
        if self.jit_code.loaded.overlapping(range.clone()).next().is_none() {
            return;
        }
        // A JIT may also keep its code in a file, which is no binary.
        let has_name_of_library =
            memchr::memmem::find(mapping.file.path.as_os_str().as_bytes(), b".so").is_some();
        if !has_name_of_library && mapping.binary_at(range.start).is_none() {
            return;
        }
        // Where the same file was mapped before, only the protection has changed, and the code stays.
        let mut start = range.start;
        for (kept, old) in self.mappings.overlapping(range.clone()) {
            if old.file.id == mapping.file.id {
                self.jit_code.loaded.remove(start..kept.start, |_| {});
                start = kept.end;
            }
        }
        self.jit_code.loaded.remove(start..range.end, |_| {});
    }

    /// Applies one record of a dump, or one line of a perf map.
    #[inline(always)]
    pub(crate) fn apply(&mut self, change: Change) -> Result<(), StrayMove> {
        let time = change.time;
        match change.effect {
            Effect::Load { start, function } => {
                let placement = Placement { function, start, time };
                // A VM may have several writers, which describe the same code.
                let is_redundant = self.feeds.len() > 1 && self.jit_code.has_better_description(&placement);
                if !is_redundant {
                    self.load(placement);
                }
            }
            Effect::Name { start, function } => {
                self.jit_code.add_from_perf_map(Placement { function, start, time })
            }
            Effect::Move(moved) => {
                let CodeMove { from, to, code_index, offset } = *moved;
                let source = self.jit_code.source_of_move(from, code_index).ok_or(StrayMove { offset })?;
                self.load(Placement { start: to, time, ..source.clone() });
            }
            Effect::Free { start } => self.jit_code.free(start),
            Effect::Unmap(range) => self.jit_code.unmap(range),
            Effect::Logging { .. } => {}
        }
        Ok(())
    }

    /// Forgets the code that a dump has described. Returns whether there was any.
    pub(crate) fn unload_all_from(&mut self, dump: &Path) -> bool {
        self.jit_code.unload_all_from(dump)
    }

    #[inline(always)]
    fn load(&mut self, placement: Placement) {
        let range = placement.range();
        let overwrites = self.jit_code.load(placement);
        if overwrites {
            self.evidence.forget_distances();
        }
        // Runtimes also log code that lies in their own binaries, whose cached locations outlast every generation.
        if !self.cache.is_empty() && self.overlaps_file(range) {
            self.cache.clear();
        }
    }

    /// Whether anything but anonymous memory is mapped in `range`.
    #[inline]
    fn overlaps_file(&mut self, range: Range<u64>) -> bool {
        if self.known_anonymous.start <= range.start && range.end <= self.known_anonymous.end {
            return false;
        }
        for (mapped, mapping) in self.mappings.overlapping(range) {
            if mapping.file.backing != Backing::Memory {
                return true;
            }
            self.known_anonymous = mapped.clone();
        }
        false
    }
}
