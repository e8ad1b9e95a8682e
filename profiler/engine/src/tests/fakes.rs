//! An engine with a clock that the test turns, and with files that are in memory.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem;
use std::path::Path;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use jitperf_code::{Change, CodeLog, PerfMapReader};
use jitperf_perf_data::{
    Attr, CONTEXT_USER, FileIdentity, Mmap, Origin, Record, SampleBuilder, Schema, Task, kind,
};
use jitperf_unwind::Machine;

use crate::mapped_file::path_of;
use crate::{
    Census, Engine, EngineSettings, Files, Finding, LocatedCode, MappedFile, MappingFiles, SECOND, Sink,
    Unwound,
};

pub(super) const MILLISECOND: u64 = SECOND / 1000;
pub(super) const PATIENCE: u64 = 20 * SECOND;
/// Every JIT has its memory here, and every sample is at this address.
const CODE: u64 = 0x1000_0000;
const MISC_USER: u64 = 2;

/// What a process has written to its log, and not been read.
#[derive(Default)]
pub(super) struct Written {
    changes: Vec<Change>,
    is_buffered: bool,
}

#[derive(Clone, Default)]
pub(super) struct FakeLog(Rc<RefCell<Written>>);

impl FakeLog {
    /// Names the code in which the samples are, and flushes.
    pub(super) fn name_the_code(&self, name: &str) {
        let line = Bytes::from(format!("{CODE:x} 100 {name}\n"));
        let changes = PerfMapReader::whole(self.path(), &line, machine().elf_machine()).1;
        self.0.replace(Written { changes, is_buffered: false });
    }
}

impl CodeLog for FakeLog {
    fn path(&self) -> &Path {
        Path::new("fake.map")
    }

    fn read(&mut self, _: bool) -> Vec<Change> {
        mem::take(&mut self.0.borrow_mut().changes)
    }

    fn is_behind(&self) -> bool {
        self.0.borrow().is_buffered
    }

    fn pid(&self) -> Option<u32> {
        None
    }

    fn take_findings(&mut self) -> Vec<jitperf_code::Finding> {
        Vec::new()
    }
}

/// By pid, the logs that the engine has not been given yet.
#[derive(Clone, Default)]
struct FakeFiles(Rc<RefCell<BTreeMap<u32, FakeLog>>>);

impl Files for FakeFiles {
    fn open_mapping(&mut self, mmap: &Mmap<'_>) -> MappingFiles {
        let file = MappedFile::new(path_of(mmap.path), mmap.identity.clone(), || None);
        let log = self.0.borrow_mut().remove(&mmap.pid).map(|log| Box::new(log) as _);
        MappingFiles { file, log, target: None }
    }

    fn take_findings(&mut self) -> Vec<Finding> {
        Vec::new()
    }
}

/// A sample that has come out of the engine.
pub(super) struct Delivered {
    pub(super) pid: u32,
    pub(super) time: u64,
    pub(super) name: Option<String>,
}

#[derive(Default)]
pub(super) struct Output {
    pub(super) samples: Vec<Delivered>,
    pub(super) settled: u64,
}

impl Sink for Output {
    fn sample(&mut self, Unwound { sample, stack, .. }: &Unwound<'_>) {
        assert!(sample.time >= self.settled, "a sample has come after its time was settled");
        let name = stack.frames.first().and_then(|leaf| match &leaf.code {
            LocatedCode::Jit { placement, .. } => Some(placement.function.name().into_owned()),
            _ => None,
        });
        self.samples.push(Delivered { pid: sample.pid, time: sample.time, name });
    }

    fn settled(&mut self, time: u64) {
        self.settled = time;
    }
}

/// What kind of sample to make.
#[derive(Clone, Copy, Default)]
pub(super) struct Shape {
    /// Its interpreted frames are to come in a message of their own.
    pub(super) is_walked: bool,
    /// Its call chain is to come in a later record, with this cookie.
    pub(super) cookie: Option<u64>,
    /// Stands for the copy of its stack.
    pub(super) extra_words: usize,
}

/// One of the sampler's buffers.
struct Buffer(Arc<Vec<u8>>);

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub(super) struct World {
    engine: Engine,
    schema: Schema,
    files: FakeFiles,
    buffers: Vec<Weak<Vec<u8>>>,
    pub(super) now: u64,
    pub(super) output: Output,
}

fn machine() -> Machine {
    Machine::named("x86_64")
}

fn schema() -> Schema {
    const IP_TID_TIME_CALLCHAIN: u64 = 0b10_0111;
    const SAMPLE_ID_ALL: u64 = 1 << 18;
    let words = [0, 0, 1, IP_TID_TIME_CALLCHAIN, 0, SAMPLE_ID_ALL, 0, 0];
    Schema::new(vec![Attr::new(words.map(u64::to_le_bytes).as_flattened(), Vec::new())]).unwrap()
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn record_bytes(kind: u32, misc: u64, body: &[u64]) -> Vec<u8> {
    let header = (8 + 8 * body.len() as u64) << 48 | misc << 32 | u64::from(kind);
    let mut bytes = header.to_le_bytes().to_vec();
    body.iter().for_each(|word| bytes.extend_from_slice(&word.to_le_bytes()));
    bytes
}

impl World {
    pub(super) fn new() -> Self {
        let (schema, files) = (schema(), FakeFiles::default());
        let settings = EngineSettings {
            path: "fake.data".into(),
            schema: schema.clone(),
            machine: machine(),
            locates_as_recorded: false,
            state: crate::RecordingState::Live { log_timeout: PATIENCE },
        };
        let engine = Engine::new(settings, Box::new(files.clone()), crate::KnownRuntimes::none());
        Self { engine, schema, files, buffers: Vec::new(), now: SECOND, output: Output::default() }
    }

    /// Starts a process with generated code, and gives its log.
    pub(super) fn start_jit(&mut self, pid: u32, is_buffered: bool) -> FakeLog {
        let log = FakeLog(Rc::new(RefCell::new(Written { changes: Vec::new(), is_buffered })));
        self.files.0.borrow_mut().insert(pid, log.clone());
        let (range, identity) = (CODE..CODE + 0x1000, FileIdentity::Unknown);
        let mmap = Mmap { pid, range, file_offset: 0, executable: true, path: b"//anon", identity };
        self.push(self.schema.mmap(&mmap, self.now).bytes.to_vec());
        log
    }

    /// Gives the sample's time.
    pub(super) fn sample(&mut self, pid: u32, shape: Shape) -> u64 {
        const CONTEXT_USER_DEFERRED: u64 = -640i64 as u64;
        let (time, chain) =
            (self.now, shape.cookie.map_or([CONTEXT_USER, CODE], |it| [CONTEXT_USER_DEFERRED, it]));
        let mut bytes = Vec::new();
        SampleBuilder::new(&self.schema.attrs()[0], Task { pid, tid: pid }, time)
            .ip(CODE)
            .call_chain(&chain)
            .origin(Origin { is_walked: shape.is_walked, ..Origin::default() })
            .trailing_fields(&vec![0; 8 * shape.extra_words])
            .write(&mut bytes);
        self.push(bytes);
        time
    }

    pub(super) fn deferred_chain(&mut self, pid: u32, cookie: u64) {
        let body = [cookie, 2, CONTEXT_USER, CODE, pair(pid, pid), self.now];
        self.push(record_bytes(kind::CALLCHAIN_DEFERRED, MISC_USER, &body));
    }

    pub(super) fn fork(&mut self, parent: u32, child: u32) {
        let ids = pair(child, parent);
        self.push(record_bytes(kind::FORK, 0, &[ids, ids, self.now, pair(parent, parent), self.now]));
    }

    pub(super) fn exit(&mut self, pid: u32) {
        let ids = pair(pid, 1);
        self.push(record_bytes(kind::EXIT, 0, &[ids, ids, self.now, pair(pid, pid), self.now]));
    }

    fn push(&mut self, bytes: Vec<u8>) {
        let buffer = Arc::new(bytes);
        self.buffers.push(Arc::downgrade(&buffer));
        self.engine.push(Record { bytes: Bytes::from_owner(Buffer(buffer)), time: self.now, offset: 0 });
        self.now += 1;
    }

    /// Turns the clock, and ends a round.
    pub(super) fn pass(&mut self, nanoseconds: u64) {
        self.now += nanoseconds;
        self.engine.advance(self.now, &mut self.output);
    }

    /// How many of the sampler's buffers the engine has not given back.
    pub(super) fn buffers_in_use(&self) -> usize {
        self.buffers.iter().filter(|buffer| buffer.strong_count() > 0).count()
    }

    /// The names of a process's samples that have come out. `-` stands for none.
    pub(super) fn names(&self, pid: u32) -> Vec<&str> {
        let samples = self.output.samples.iter().filter(|sample| sample.pid == pid);
        samples.map(|sample| sample.name.as_deref().unwrap_or("-")).collect()
    }

    pub(super) fn finish(mut self) -> (Output, Census) {
        let census = self.engine.finish(&mut self.output);
        (self.output, census)
    }
}
