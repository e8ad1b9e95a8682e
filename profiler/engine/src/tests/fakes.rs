//! Logs and files that are in memory, and a sink that keeps what it gets.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::mem;
use std::path::Path;
use std::rc::Rc;

use bytes::Bytes;
use jitdump_format::{Endian, Header, Writer};
use jitperf_code::{Change, CodeLog, DumpReader, PerfMapReader};
use jitperf_perf_data::{Event, Mmap, Record};
use rustix::fs::{MemfdFlags, memfd_create};

use super::world::{CODE, machine};
use crate::mapped_file::path_of;
use crate::{
    LocatedCode, MappedFile, MappingFiles, NamedThread, Process, ProcessFiles, RuntimeId, Sink, Unwound,
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Buffering {
    /// The writer seems to hold records back, until it writes something.
    Buffered,
    Unbuffered,
}

/// What a process has written to its perf map, and the engine has not read.
struct Unread {
    changes: Vec<Change>,
    buffering: Buffering,
}

#[derive(Clone)]
pub(super) struct FakePerfMap(Rc<RefCell<Unread>>);

impl FakePerfMap {
    pub(super) fn new(buffering: Buffering) -> Self {
        Self(Rc::new(RefCell::new(Unread { changes: Vec::new(), buffering })))
    }

    /// Names the 256 bytes at [`CODE`], and flushes.
    pub(super) fn name_the_code(&self, name: &str) {
        let line = Bytes::from(format!("{CODE:x} 100 {name}\n"));
        let (_, changes) = PerfMapReader::whole(self.path(), &line, machine().elf_machine());
        self.0.replace(Unread { changes, buffering: Buffering::Unbuffered });
    }
}

impl CodeLog for FakePerfMap {
    fn path(&self) -> &Path {
        Path::new("fake.map")
    }

    fn read(&mut self, _: bool) -> Vec<Change> {
        mem::take(&mut self.0.borrow_mut().changes)
    }

    fn is_behind(&self) -> bool {
        self.0.borrow().buffering == Buffering::Buffered
    }

    fn pid(&self) -> Option<u32> {
        None
    }

    fn take_findings(&mut self) -> Vec<jitperf_code::Finding> {
        Vec::new()
    }
}

/// A real dump in an anonymous file.
pub(super) struct FakeDump {
    pub(super) pid: u32,
    file: File,
}

impl FakeDump {
    pub(super) fn new(pid: u32, time: u64) -> Self {
        let dump = Self { pid, file: memfd_create("dump", MemfdFlags::CLOEXEC).unwrap().into() };
        let elf_mach = machine().elf_machine().into();
        dump.append(|writer| writer.header(&Header { version: 1, elf_mach, pid, timestamp: time, flags: 0 }));
        dump
    }

    pub(super) fn append(&self, write: impl FnOnce(&mut Writer<Vec<u8>>)) {
        let mut writer = Writer::new(Vec::new(), Endian::Little);
        write(&mut writer);
        (&self.file).write_all(&writer.into_inner()).unwrap();
    }

    pub(super) fn reader(&self) -> DumpReader {
        let path = format!("jit-{}.dump", self.pid);
        DumpReader::growing(path.as_ref(), self.file.try_clone().unwrap(), machine().elf_machine())
    }
}

/// By pid, the log that the process's next mapping announces.
#[derive(Clone, Default)]
pub(super) struct FakeFiles(Rc<RefCell<BTreeMap<u32, Box<dyn CodeLog>>>>);

impl FakeFiles {
    pub(super) fn announce(&self, pid: u32, log: impl CodeLog + 'static) {
        self.0.borrow_mut().insert(pid, Box::new(log));
    }
}

impl ProcessFiles for FakeFiles {
    fn open_mapping(&mut self, mmap: &Mmap<'_>) -> MappingFiles {
        let file = MappedFile::new(path_of(mmap.path), mmap.identity.clone(), || None);
        MappingFiles { file, log: self.0.borrow_mut().remove(&mmap.pid), target: None }
    }
}

/// A sample that has come out of the engine.
pub(super) struct Delivered {
    pub(super) pid: u32,
    pub(super) time: u64,
    /// The name of the JIT function that the sample is in, or `-`.
    pub(super) name: String,
    pub(super) thread: Rc<NamedThread>,
    pub(super) runtimes: Vec<RuntimeId>,
}

#[derive(Default)]
pub(super) struct Output {
    pub(super) samples: Vec<Delivered>,
    pub(super) settled: u64,
    /// The paths in the records of mappings.
    pub(super) mapped_paths: Vec<String>,
    /// The names in the records of threads' names.
    pub(super) thread_names: Vec<String>,
    /// The pid of each address space that has ended.
    pub(super) ended: Vec<u32>,
}

impl Sink for Output {
    fn sample(&mut self, Unwound { sample, stack, thread, process, .. }: &Unwound<'_>) {
        assert!(sample.time >= self.settled, "a sample has come after its time was settled");
        let name = match stack.frames.first().map(|leaf| &leaf.code) {
            Some(LocatedCode::Jit { placement, .. }) => placement.function.name().into_owned(),
            _ => "-".to_owned(),
        };
        let thread = Rc::clone(thread);
        let runtimes = process.runtimes().to_vec();
        self.samples.push(Delivered { pid: sample.pid, time: sample.time, name, thread, runtimes });
    }

    fn record(&mut self, _: &Record, event: &Event<'_>) {
        match event {
            Event::Mmap(mmap) => self.mapped_paths.push(String::from_utf8_lossy(mmap.path).into_owned()),
            Event::Comm { name, .. } => self.thread_names.push(String::from_utf8_lossy(name).into_owned()),
            _ => {}
        }
    }

    fn settled(&mut self, time: u64) {
        self.settled = time;
    }

    fn process_ended(&mut self, process: &Process) {
        self.ended.push(process.pid);
    }
}
