//! What the engine asks of runtimes. The answers are in the crate `jitperf-runtimes`, and the engine names none.

use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use bytes::Bytes;
use jitperf_perf_data::{FileIdentity, Mmap};
use jitperf_sampler::CodeDescription;
use jitperf_unwind::{Registers, StackCopy};

use crate::{Bytecode, Location, MappedFile, ProcessAt, Stack};

/// How the name of a [marker](RuntimeId::marker) starts.
const MARKER_PREFIX: &str = "[jitperf runtime] ";
/// No process can map this address, and no sample is at it.
const MARKER_RANGE: Range<u64> = 0xffe..0xfff;

/// The word by which recordings name a runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RuntimeId(&'static str);

impl RuntimeId {
    pub const fn new(id: &'static str) -> Self {
        Self(id)
    }

    pub fn as_str(self) -> &'static str {
        self.0
    }

    /// Gives `write` the mapping by which a converted recording says that a process has this runtime.
    ///
    /// Every viewer passes over a mapping of data, while some refuse a kind of record or a feature that they do not know.
    pub fn marker(self, pid: u32, write: impl FnOnce(&Mmap<'_>)) {
        let path = format!("{MARKER_PREFIX}{}", self.0);
        write(&Mmap {
            pid,
            range: MARKER_RANGE,
            file_offset: 0,
            executable: false,
            path: path.as_bytes(),
            identity: FileIdentity::Unknown,
        });
    }
}

/// The engine's stage for one runtime. It sees only the stacks of processes that have that runtime.
///
/// The methods are in the order in which the engine calls them for a sample.
pub trait FrameReader {
    /// A frame to unwind from in place of the code at the sampled address, if that code's own rule would mislead.
    fn innermost_frame(&mut self, _: &ThreadCopy<'_>, _: &mut ProcessAt<'_>) -> Option<Rc<Location>> {
        None
    }

    /// Whether a stack of the runtime's own starts in this function, although no unwind rule says so.
    fn is_stack_root(&self, _symbol: &str) -> bool {
        false
    }

    /// Replaces physical frames by the frames that they run, as far as the copy of the stack tells those.
    fn expand(&mut self, _: &mut Stack, _: &ThreadCopy<'_>, _: &mut ProcessAt<'_>) {}

    /// Decodes what the runtime's walker has said of a function. `read_source` reads a file of the process.
    fn read_bytecode(
        &self,
        _: &CodeDescription<'_>,
        _read_source: &dyn Fn(&Path) -> Option<Bytes>,
    ) -> Option<Bytecode> {
        None
    }

    /// Tells where among the physical frames those of the runtime's walker belong.
    fn role_among_walked_frames(&self, _: &Location) -> FrameRole {
        FrameRole::Ordinary
    }

    /// What the finished stack lacks, as far as only this runtime can tell.
    fn gap_in(&self, _: &Stack) -> Option<&'static Gap> {
        None
    }
}

/// The stage of a runtime that has nothing to tell but the functions in which its stacks start.
pub struct StackRoots(pub &'static [&'static str]);

impl FrameReader for StackRoots {
    fn is_stack_root(&self, symbol: &str) -> bool {
        self.0.contains(&symbol)
    }
}

/// What a sample holds of its thread.
pub struct ThreadCopy<'a> {
    pub registers: Registers,
    pub stack: StackCopy<'a>,
}

/// What a physical frame is to its runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameRole {
    Ordinary,
    /// It runs interpreted functions, whose frames take its place.
    DispatchLoop,
    /// It is the work of a JIT that keeps the interpreter's frames. Those take its place.
    CompiledCode,
    /// It only lends an interpreted function a physical frame.
    Trampoline,
    /// It stands in for frames that are elsewhere than on the stack.
    ReturnBarrier,
}

/// Something that samples lack, and what the user can do about it.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gap {
    /// Completes a sentence that starts with "5% of samples".
    pub what: &'static str,
    pub remedy: &'static str,
    /// From this share of all samples on, the gap is worth a warning. `None` if it never is.
    pub fault_from_percent: Option<u64>,
}

pub struct KnownRuntime {
    pub id: RuntimeId,
    pub frame_reader: Option<Box<dyn FrameReader>>,
}

/// Every runtime that the engine may meet.
pub struct KnownRuntimes {
    all: Vec<KnownRuntime>,
    detect: fn(&MappedFile) -> Option<RuntimeId>,
}

impl KnownRuntimes {
    /// `detect` tells which runtime a file holds. It is asked once for each file.
    pub fn new(all: Vec<KnownRuntime>, detect: fn(&MappedFile) -> Option<RuntimeId>) -> Self {
        Self { all, detect }
    }

    /// For an engine that is to know no runtime.
    pub fn none() -> Self {
        Self::new(Vec::new(), |_| None)
    }

    pub(crate) fn in_file(&self, file: &MappedFile) -> Option<RuntimeId> {
        *file.runtime.get_or_init(|| (self.detect)(file))
    }

    /// The runtime that a mapping names, if the mapping is a [marker](RuntimeId::marker).
    pub(crate) fn marked_by(&self, mmap: &Mmap<'_>) -> Option<RuntimeId> {
        let id = mmap.path.strip_prefix(MARKER_PREFIX.as_bytes()).filter(|_| mmap.range == MARKER_RANGE)?;
        self.all.iter().map(|runtime| runtime.id).find(|known| known.0.as_bytes() == id)
    }

    pub(crate) fn reader_named(&self, id: &str) -> Option<&dyn FrameReader> {
        self.all.iter().find(|runtime| runtime.id.0 == id)?.frame_reader.as_deref()
    }

    /// The stages of the runtimes with these ids.
    pub(crate) fn readers<'a>(&'a self, ids: &'a [RuntimeId]) -> impl Iterator<Item = &'a dyn FrameReader> {
        ids.iter().filter_map(|&id| self.all.iter().find(|runtime| runtime.id == id)?.frame_reader.as_deref())
    }

    /// The first role that one of these runtimes gives to a frame.
    pub(crate) fn role_among_walked_frames(&self, ids: &[RuntimeId], location: &Location) -> FrameRole {
        let mut roles = self.readers(ids).map(|reader| reader.role_among_walked_frames(location));
        roles.find(|&role| role != FrameRole::Ordinary).unwrap_or(FrameRole::Ordinary)
    }

    pub(crate) fn reader_mut(&mut self, id: RuntimeId) -> Option<&mut Box<dyn FrameReader>> {
        self.all.iter_mut().find(|runtime| runtime.id == id)?.frame_reader.as_mut()
    }
}
