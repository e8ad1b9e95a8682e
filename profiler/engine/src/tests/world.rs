//! An engine with a clock that the test turns. Each method stands for something that a process or the kernel does, and
//! takes a nanosecond.

use std::ops::Range;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use jitdump_format::{Load, Writer};
use jitperf_perf_data::{
    Attr, CONTEXT_USER, FileIdentity, Mmap, Origin, Record, SampleBuilder, Schema, Task, kind,
};
use jitperf_unwind::Machine;

use super::fakes::{Buffering, Delivered, FakeDump, FakeFiles, FakePerfMap, Output};
use crate::{Census, Engine, EngineSettings, KnownRuntimes, RecordingState, SECOND};

pub(super) const MILLISECOND: u64 = SECOND / 1000;
pub(super) const LOG_TIMEOUT: u64 = 20 * SECOND;
/// Samples are at this address, unless their shape says otherwise.
pub(super) const CODE: u64 = 0x1000_0000;
/// Every JIT has its memory here.
pub(super) const JIT_MEMORY: Range<u64> = CODE..CODE + 0x1000;
/// The size of every function in a dump.
pub(super) const FUNCTION_SIZE: u64 = 0x100;

const MISC_USER: u64 = 2;
const MISC_EXEC: u64 = 1 << 13;

/// What kind of sample to make.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) address: u64,
    /// `None` for the first thread.
    pub(super) tid: Option<u32>,
    /// Its interpreted frames are to come in a message of their own.
    pub(super) is_walked: bool,
    /// Its call chain is to come in a later record, with this cookie.
    pub(super) cookie: Option<u64>,
    /// Stands for the copy of its stack.
    pub(super) extra_words: usize,
}

pub(super) const PLAIN: Shape =
    Shape { address: CODE, tid: None, is_walked: false, cookie: None, extra_words: 0 };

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

pub(crate) fn machine() -> Machine {
    Machine::named("x86_64")
}

pub(crate) fn schema() -> Schema {
    const IP_TID_TIME_CALLCHAIN: u64 = 0b10_0111;
    const SAMPLE_ID_ALL: u64 = 1 << 18;
    let words = [0, 0, 1, IP_TID_TIME_CALLCHAIN, 0, SAMPLE_ID_ALL, 0, 0];
    Schema::new(vec![Attr::new(words.map(u64::to_le_bytes).as_flattened(), Vec::new())]).unwrap()
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

pub(super) fn record_bytes(kind: u32, misc: u64, body: &[u64]) -> Vec<u8> {
    let header = (8 + 8 * body.len() as u64) << 48 | misc << 32 | u64::from(kind);
    [header].iter().chain(body).flat_map(|word| word.to_le_bytes()).collect()
}

pub(super) fn first_thread(pid: u32) -> Task {
    Task { pid, tid: pid }
}

impl World {
    pub(super) fn new() -> Self {
        Self::with_runtimes(KnownRuntimes::none())
    }

    pub(super) fn with_runtimes(runtimes: KnownRuntimes) -> Self {
        let settings = EngineSettings {
            path: "fake.data".into(),
            schema: schema(),
            machine: machine(),
            locates_as_recorded: false,
            state: RecordingState::Live { log_timeout: LOG_TIMEOUT },
        };
        let files = FakeFiles::default();
        let engine = Engine::new(settings, Box::new(files.clone()), runtimes);
        Self { engine, schema: schema(), files, buffers: Vec::new(), now: SECOND, output: Output::default() }
    }

    /// Gives a process memory for generated code, and a perf map.
    pub(super) fn start_jit(&mut self, pid: u32, buffering: Buffering) -> FakePerfMap {
        let map = FakePerfMap::new(buffering);
        self.files.announce(pid, map.clone());
        self.map(pid, JIT_MEMORY, "//anon");
        map
    }

    /// Gives a process memory for generated code, and a dump.
    pub(super) fn start_dump(&mut self, pid: u32) -> FakeDump {
        let dump = FakeDump::new(pid, self.now);
        self.files.announce(pid, dump.reader());
        self.map(pid, JIT_MEMORY, "//anon");
        dump
    }

    /// Adds a record to a dump. `write` gets the present time.
    pub(super) fn log(&mut self, dump: &FakeDump, write: impl FnOnce(&mut Writer<Vec<u8>>, u64)) {
        dump.append(|writer| write(writer, self.now));
        self.now += 1;
    }

    /// Logs a function. Returns its code index.
    pub(super) fn load(&mut self, dump: &FakeDump, address: u64, name: &str) -> u64 {
        self.load_as(dump.pid, dump, address, name)
    }

    /// As [`Self::load`], for a process that writes to the dump of another.
    pub(super) fn load_as(&mut self, pid: u32, dump: &FakeDump, address: u64, name: &str) -> u64 {
        const NOP: u8 = 0x90;
        let code_index = self.now;
        let code = &[NOP; FUNCTION_SIZE as usize];
        let load =
            Load { pid, tid: pid, vma: address, code_addr: address, code_index, name: name.as_bytes(), code };
        self.log(dump, |writer, now| writer.load(now, &load));
        code_index
    }

    /// Makes an executable mapping.
    pub(super) fn map(&mut self, pid: u32, range: Range<u64>, path: &str) {
        let identity = FileIdentity::Unknown;
        self.push_mapping(&Mmap {
            pid,
            range,
            file_offset: 0,
            executable: true,
            path: path.as_bytes(),
            identity,
        });
    }

    pub(super) fn push_mapping(&mut self, mmap: &Mmap<'_>) {
        self.push(self.schema.mmap(mmap, self.now).bytes.to_vec());
    }

    /// Returns the sample's time.
    pub(super) fn sample(&mut self, pid: u32, shape: Shape) -> u64 {
        const CONTEXT_USER_DEFERRED: u64 = -640i64 as u64;
        let time = self.now;
        let chain = match shape.cookie {
            Some(cookie) => [CONTEXT_USER_DEFERRED, cookie],
            None => [CONTEXT_USER, shape.address],
        };
        let mut bytes = Vec::new();
        SampleBuilder::new(&self.schema.attrs()[0], Task { pid, tid: shape.tid.unwrap_or(pid) }, time)
            .ip(shape.address)
            .call_chain(&chain)
            .origin(Origin { is_walked: shape.is_walked, ..Origin::default() })
            .trailing_fields(&vec![0; 8 * shape.extra_words])
            .write(&mut bytes);
        self.push(bytes);
        time
    }

    /// Takes a sample, and lets enough time pass for it to stop waiting for a name.
    pub(super) fn deliver(&mut self, pid: u32, shape: Shape) -> &Delivered {
        let time = self.sample(pid, shape);
        self.pass(2 * SECOND);
        self.output.samples.iter().find(|sample| sample.time == time).expect("the sample still waits")
    }

    /// The name that a sample at this address gets. `-` stands for none.
    pub(super) fn name_at(&mut self, pid: u32, address: u64) -> &str {
        &self.deliver(pid, Shape { address, ..PLAIN }).name
    }

    pub(super) fn deferred_chain(&mut self, pid: u32, cookie: u64) {
        let body = [cookie, 2, CONTEXT_USER, CODE, pair(pid, pid), self.now];
        self.push(record_bytes(kind::CALLCHAIN_DEFERRED, MISC_USER, &body));
    }

    /// The kernel's record of a thread's name.
    pub(super) fn rename(&mut self, task: Task, name: &str) {
        self.push(self.schema.comm(task, name.as_bytes(), self.now).bytes.to_vec());
    }

    /// The new program is called `next`.
    pub(super) fn exec(&mut self, pid: u32) {
        let name = u64::from_le_bytes(*b"next\0\0\0\0");
        self.push(record_bytes(kind::COMM, MISC_EXEC, &[pair(pid, pid), name, pair(pid, pid), self.now]));
    }

    pub(super) fn fork(&mut self, parent: u32, child: u32) {
        self.clone_task(first_thread(parent), first_thread(child));
    }

    pub(super) fn clone_task(&mut self, parent: Task, child: Task) {
        self.push_task_record(kind::FORK, child, parent);
    }

    pub(super) fn exit(&mut self, pid: u32) {
        self.exit_thread(first_thread(pid));
    }

    pub(super) fn exit_thread(&mut self, task: Task) {
        self.push_task_record(kind::EXIT, task, first_thread(1));
    }

    fn push_task_record(&mut self, kind: u32, task: Task, parent: Task) {
        let body = [
            pair(task.pid, parent.pid),
            pair(task.tid, parent.tid),
            self.now,
            pair(task.pid, task.tid),
            self.now,
        ];
        self.push(record_bytes(kind, 0, &body));
    }

    pub(super) fn push(&mut self, bytes: Vec<u8>) {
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
        samples.map(|sample| sample.name.as_str()).collect()
    }

    pub(super) fn finish(mut self) -> (Output, Census) {
        let census = self.engine.finish(&mut self.output);
        (self.output, census)
    }
}
