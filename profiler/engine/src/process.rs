//! One address space: its mappings, its JIT code and its threads, as they are now.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use jitperf_code::text::printable_bytes;
use jitperf_code::{Change, Effect, ModuleId};
use jitperf_target::Target;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::detection::Detection;
use crate::feed::Feed;
use crate::range_map::intersect;
use crate::search::Evidence;
use crate::thread_names::Name;
use crate::{Backing, LocatedCode, Location, Mapping, Placement, RangeMap, SECOND};

/// Bounds the memory that a process's cache takes, at about 250 bytes a location.
const CACHED_LOCATIONS: usize = 100_000;
/// A compacting collector may log a move only after that of other code into the old place.
const REMEMBERED_DISPLACED: usize = 1024;

/// A pid has a new one after `exec`, and when it is reused.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessId(pub(crate) u64);

/// Its name may change for as long as it lives.
pub struct NamedThread {
    pub pid: u32,
    pub tid: u32,
    pub(crate) name: RefCell<Name>,
    leader: Option<Rc<NamedThread>>,
}

impl NamedThread {
    pub fn name(&self) -> String {
        match (self.name.borrow().bytes(), &self.leader) {
            ([], Some(leader)) => leader.name(),
            ([], None) => self.pid.cast_signed().to_string(),
            (name, _) => printable_bytes(name).into(),
        }
    }

    pub fn process_name(&self) -> String {
        self.leader.as_deref().unwrap_or(self).name()
    }
}

pub struct Process {
    pub id: ProcessId,
    pub pid: u32,
    /// Whether it is a fork that has not called `exec`.
    pub is_fork: bool,
    pub leader: Rc<NamedThread>,
    pub(crate) threads: FxHashMap<u32, Rc<NamedThread>>,
    /// The threads that are known to have started, and not to have ended.
    pub(crate) running: FxHashSet<u32>,
    pub mappings: RangeMap<Rc<Mapping>>,
    code: RangeMap<Placement>,
    /// What perf maps say.
    names: RangeMap<Placement>,
    /// Where logged code has been unmapped. A perf map that is read later still has it.
    unmapped: RangeMap<()>,
    displaced: VecDeque<Placement>,
    pub(crate) detection: Detection,
    pub(crate) evidence: Evidence,
    /// The first binary that it mapped, which is never unloaded.
    pub(crate) program: Option<ModuleId>,
    pub(crate) feeds: Vec<Rc<RefCell<Feed>>>,
    /// It is known to have lasted until this time. What a dump has after that may be from the next program.
    pub(crate) lasts_until: u64,
    /// The round in which further logs were last looked for.
    pub(crate) searched_in: u64,
    /// It was found in a sandbox while it ran code that no log names.
    pub is_sandboxed: bool,
    /// Its view of the file system, if it was seen running and has generated code.
    pub target: Option<Target>,
    /// Stacks pass through the same few addresses again and again. JIT code is cached with its `generation`.
    cache: FxHashMap<u64, (u32, Rc<Location>)>,
    generation: u32,
    /// The anonymous mapping that code was last placed in. The next function is likely to lie there too.
    known_anonymous: Range<u64>,
}

impl Process {
    pub(crate) fn new(id: ProcessId, pid: u32, leader: Option<Rc<NamedThread>>) -> Self {
        let unnamed = || Rc::new(NamedThread { pid, tid: pid, name: RefCell::default(), leader: None });
        let (threads, mappings, code, names, displaced, feeds, cache) = Default::default();
        Self {
            id,
            pid,
            is_fork: false,
            leader: leader.unwrap_or_else(unnamed),
            threads,
            running: FxHashSet::from_iter([pid]),
            mappings,
            code,
            names,
            unmapped: RangeMap::default(),
            displaced,
            detection: Detection::default(),
            evidence: Evidence::default(),
            program: None,
            feeds,
            lasts_until: u64::MAX,
            searched_in: 0,
            is_sandboxed: false,
            target: None,
            cache,
            generation: 0,
            known_anonymous: 0..0,
        }
    }

    pub(crate) fn fork(&self, id: ProcessId, pid: u32) -> Self {
        let (mappings, code, names) = (self.mappings.clone(), self.code.clone(), self.names.clone());
        let feeds = self.feeds.clone();
        Self {
            is_fork: true,
            mappings,
            code,
            names,
            feeds,
            program: self.program,
            detection: self.detection.clone(),
            ..Self::new(id, pid, None)
        }
    }

    /// Whether all its threads are known to have ended.
    pub fn has_exited(&self) -> bool {
        self.running.is_empty()
    }

    /// Whether a dump or a perf map describes it.
    pub fn has_logs(&self) -> bool {
        !self.feeds.is_empty()
    }

    pub(crate) fn thread(&mut self, tid: u32) -> &Rc<NamedThread> {
        if tid == self.pid {
            return &self.leader;
        }
        self.threads.entry(tid).or_insert_with(|| {
            self.running.insert(tid);
            Rc::new(NamedThread {
                pid: self.pid,
                tid,
                name: RefCell::default(),
                leader: Some(Rc::clone(&self.leader)),
            })
        })
    }

    pub(crate) fn map(&mut self, mapping: Mapping) {
        self.detection.note_mapped(&mapping.file);
        if mapping.file.backing == Backing::File {
            self.program.get_or_insert(mapping.file.id);
        }
        // Loading a library over freed JIT code ends that code. Growing or protecting its memory does not.
        let file = &mapping.file;
        if file.backing == Backing::File
            && self.code.overlapping(mapping.range.clone()).next().is_some()
            && (memchr::memmem::find(file.path.as_os_str().as_bytes(), b".so").is_some()
                || mapping.binary_at(mapping.range.start).is_some())
        {
            let mut start = mapping.range.start;
            for (kept, _) in
                self.mappings.overlapping(mapping.range.clone()).filter(|it| it.1.file.id == file.id)
            {
                self.code.remove(start..kept.start, |_| {});
                start = kept.end;
            }
            self.code.remove(start..mapping.range.end, |_| {});
        }
        self.known_anonymous = 0..0;
        let mut is_stale = false;
        self.mappings.insert(mapping.range.clone(), Rc::new(mapping), |old| {
            is_stale |= old.file.backing != Backing::Memory
        });
        self.generation += 1;
        if is_stale {
            self.cache.clear();
        }
    }

    /// False for a move of code that was never loaded.
    pub(crate) fn apply(&mut self, Change { time, effect, .. }: Change) -> bool {
        match effect {
            Effect::Load { start, function } => {
                let placement = Placement { function, start, time };
                if !self.is_known_better(&placement) {
                    self.place(placement);
                }
            }
            Effect::Name { start, .. } if self.unmapped.get(start).is_some() => {}
            Effect::Name { start, function } => {
                let placement = Placement { function, start, time };
                self.names.insert(placement.range(), placement, |_| self.generation += 1);
            }
            Effect::Move { from, to, code_index, .. } => {
                // Some producers number every function 0, so the index counts only if the address agrees.
                let here = self.code.get(from).filter(|old| old.start == from);
                let mut candidates = here.into_iter().chain(self.displaced.iter().rev());
                let by_index =
                    candidates.find(|old| old.start == from && old.function.code_index() == Some(code_index));
                let Some(old) = by_index.or(here) else { return false };
                self.place(Placement { start: to, time, ..old.clone() });
            }
            Effect::Free { start } => {
                let Some(freed) = self.code.get(start).filter(|it| it.start == start).cloned() else {
                    return true;
                };
                self.unload(freed.range(), |other| Arc::ptr_eq(&other.function, &freed.function));
            }
            Effect::Unmap(range) => {
                self.names.remove(range.clone(), |_| self.generation += 1);
                if self.unload(range.clone(), |_| true) {
                    self.unmapped.insert(range, (), |_| {});
                }
            }
            Effect::Logging { .. } => {}
        }
        true
    }

    /// Whether another dump has just said more about the same code. A VM may have several writers.
    fn is_known_better(&self, Placement { function, start, time }: &Placement) -> bool {
        self.feeds.len() > 1
            && self.code.get(*start).is_some_and(|earlier| {
                earlier.start == *start
                    && !earlier.function.is_from_dump_of(function)
                    && (time.saturating_sub(earlier.time) < SECOND || !function.is_named())
                    && earlier.function.code().iter().zip(function.code().iter()).all(|(a, b)| a == b)
                    && earlier.function.richness() > function.richness()
            })
    }

    /// Forgets the code that this dump has described. Gives whether there was any.
    pub(crate) fn unload_all_from(&mut self, dump: &Path) -> bool {
        self.unload(0..u64::MAX, |it| it.function.place_in_dump().is_some_and(|place| place.0 == dump))
    }

    /// Forgets the code in `range` that `is_gone`. Gives whether there was any.
    fn unload(&mut self, range: Range<u64>, is_gone: impl Fn(&Placement) -> bool) -> bool {
        let gone: Vec<_> = self
            .code
            .overlapping(range.clone())
            .filter(|it| is_gone(&it.1))
            .map(|it| intersect(&it.0, &range))
            .collect();
        gone.iter().for_each(|part| self.code.remove(part.clone(), |_| self.generation += 1));
        !gone.is_empty()
    }

    fn place(&mut self, placement: Placement) {
        let range = placement.range();
        self.code.insert(range.clone(), placement, |old| {
            self.evidence.forget_distances();
            self.generation += 1;
            if self.displaced.len() == REMEMBERED_DISPLACED {
                self.displaced.pop_front();
            }
            self.displaced.push_back(old.clone());
        });
        self.generation += u32::from(!self.names.is_empty());
        // Runtimes also log code that lies in their own binaries.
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

    #[inline]
    pub(crate) fn locate(&mut self, address: u64, time: u64) -> Rc<Location> {
        match self.cache.get(&address) {
            Some((generation, location))
                if *generation == self.generation || matches!(location.code, LocatedCode::Native(..)) =>
            {
                Rc::clone(location)
            }
            _ => self.locate_anew(address, time),
        }
    }

    fn locate_anew(&mut self, address: u64, time: u64) -> Rc<Location> {
        let mapping = self.mappings.get(address);
        if let Some(mapping) = mapping.filter(|mapping| mapping.executable) {
            self.detection.note_reached(&mapping.file);
        }
        let native = mapping.and_then(|mapping| mapping.binary_at(address));
        let jit = |visible, placement| LocatedCode::Jit { placement, visible };
        let code = match (self.code.find(address), native) {
            (Ok((_, placement)), None) if placement.function.is_bytecode() => LocatedCode::Unknown,
            (Ok((visible, placement)), _)
                if native.is_none() || mapping.is_none_or(|it| it.file.backing != Backing::Image) =>
            {
                jit(visible.clone(), placement.clone())
            }
            (_, Some((binary, address))) => LocatedCode::Native(Rc::clone(binary), address),
            (found, None) => {
                (self.presumed(address, time).filter(|it| !it.1.function.is_bytecode()).zip(found.err()))
                    .map_or(LocatedCode::Unknown, |((visible, placement), gap)| {
                        jit(intersect(&visible, &gap), placement)
                    })
            }
        };
        let location = Rc::new(Location::new(address, mapping.cloned(), code));
        if !matches!(location.code, LocatedCode::Unknown) {
            if self.cache.len() >= CACHED_LOCATIONS {
                self.cache.clear();
            }
            self.cache.insert(address, (self.generation, Rc::clone(&location)));
        }
        location
    }

    pub(crate) fn bytecode_at(&self, address: u64, time: u64) -> Option<Placement> {
        let placement = self.code.get(address).cloned().or_else(|| Some(self.presumed(address, time)?.1));
        placement.filter(|placement| placement.function.is_bytecode())
    }

    /// What is taken to be where nothing has been loaded: code that is about to be logged, or a perf map's.
    fn presumed(&self, address: u64, time: u64) -> Option<(Range<u64>, Placement)> {
        let late = self.feeds.iter().rev().find_map(|feed| {
            let mut feed = feed.borrow_mut();
            (feed.owner == Some((self.pid, self.id)) || !feed.has_exact_times)
                .then(|| feed.upcoming(address, time, self.lasts_until))?
        });
        late.or_else(|| self.names.find(address).ok().cloned())
    }
}
