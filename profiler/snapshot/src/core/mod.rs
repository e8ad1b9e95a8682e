//! The snapshot that a core file holds.

mod binaries;
mod file;
mod logs;
mod memory;
mod notes;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use jitperf_code::roots::Roots;
use jitperf_code::text::{hex, printable_path};
use jitperf_engine::StillProcess;
use jitperf_engine::live::LARGEST_SOURCE;
use jitperf_perf_data::FileIdentity;
use jitperf_profile::ReadOptions;
use jitperf_record::Size;
use jitperf_runtimes::{BlockedThread, LoadedRuntime};
use jitperf_sampler::{AddressSpace, SampledThread};
use jitperf_target::contents;

use self::binaries::FileMapping;
use self::file::CoreFile;
use self::logs::LogSearch;
use self::memory::CoreMemory;
use self::notes::NotedThread;
use crate::model::ThreadState;
use crate::unwinding::{self, CapturedThread, LARGEST_STACK, Shortfalls};
use crate::{Snapshot, locks, tasks};

/// After an overflow, the stack pointer is at most this far below its stack.
const LARGEST_OVERSHOOT: u64 = 1 << 20;

/// Reads the stacks in a core file.
pub fn of_core(path: &Path, options: &ReadOptions) -> Result<Snapshot> {
    Ok(SavedProcess::open(path, options)?.snapshot())
}

pub(crate) struct SavedProcess {
    pid: u32,
    core: Arc<CoreFile>,
    mappings: Vec<FileMapping>,
    pub(crate) still: StillProcess,
    pub(crate) warnings: Vec<String>,
}

impl SavedProcess {
    pub(crate) fn open(path: &Path, options: &ReadOptions) -> Result<Self> {
        let given = options.given_paths()?;
        let core = Arc::new(CoreFile::read(path)?);
        let pid = core.notes.pid.unwrap_or(core.notes.threads[0].tid);
        let mut warnings = Vec::new();
        if core.size < core.full_size {
            warnings.push(format!(
                "{} is cut off at offset {}, and should have {}, so stacks may be short or missing; \
                 see `ulimit -c` and the free space of its disk",
                printable_path(path),
                core.size,
                Size(core.full_size)
            ));
        }
        if core.notes.files.is_empty() {
            warnings.push(
                "the core does not list the files that were mapped, so frames have no names".to_owned(),
            );
        }

        let roots = Roots::new(path, given.symfs);
        let source_roots = roots.clone();
        let read_source = Box::new(move |path: &Path| {
            let file = source_roots.everywhere(path).find_map(|path| contents::open_regular(&path).ok())?;
            contents::copy(&file, LARGEST_SOURCE).ok()
        });
        let mut still =
            StillProcess::new(pid, core.layout.machine(), jitperf_runtimes::for_engine(), read_source);
        let mappings = binaries::map_all(&core, pid, &roots, &mut still);
        LogSearch {
            core: &core,
            roots: &roots,
            given: given.logs,
            process: &mut still,
            warnings: &mut warnings,
        }
        .add_all(pid);
        // The logs have been cut to the moment of the core.
        still.apply_logs(u64::MAX - 1);
        Ok(Self { pid, core, mappings, still, warnings })
    }

    fn snapshot(mut self) -> Snapshot {
        let core = Arc::clone(&self.core);
        let space = AddressSpace::Saved(Arc::new(CoreMemory::new(Arc::clone(&core), &self.mappings)));
        let loaded = self.loaded_runtimes(&space);
        let walker = unwinding::find_walker(&loaded, &mut self.warnings);
        let mut lock_reader = jitperf_runtimes::find_lock_reader(&loaded);
        let as_sampled = |noted: &NotedThread| SampledThread {
            pid: self.pid,
            tid: noted.tid,
            descriptor: noted.thread_pointer.unwrap_or(0),
        };
        let all_threads: Vec<_> = core.notes.threads.iter().map(as_sampled).collect();

        let mut shortfalls = Shortfalls::default();
        let mut threads = Vec::new();
        for (index, noted) in core.notes.threads.iter().enumerate() {
            let mut captured = self.capture(noted, index == 0);
            if let Some(walker) = &walker {
                captured.walk_with(&**walker, space.clone(), all_threads[index]);
            }
            if let Some(reader) = &mut lock_reader
                && captured.state == ThreadState::Waiting
            {
                let blocked =
                    BlockedThread { thread: all_threads[index], futex: core.layout.futex(&noted.registers) };
                captured.lock = locks::awaited_by(&mut **reader, blocked, &all_threads);
            }
            let stack_at = |pointer| stack_at(&core, pointer);
            threads.push(unwinding::unwind(&mut self.still, &captured, &stack_at, &mut shortfalls));
        }

        let deadlocks = locks::deadlocks(&threads);
        let tasks =
            tasks::read(&mut self.still, &loaded, &all_threads, &mut self.warnings).unwrap_or_default();
        self.warn_of(shortfalls);
        let findings = self.still.into_findings().into_iter().map(jitperf_profile::of_engine);
        self.warnings.extend(findings.filter(|finding| finding.is_fault).map(|fault| fault.to_string()));
        Snapshot {
            pid: self.pid,
            command: core.notes.command.clone(),
            threads,
            deadlocks,
            tasks,
            warnings: self.warnings,
        }
    }

    fn loaded_runtimes(&self, space: &AddressSpace) -> Vec<LoadedRuntime> {
        let mut starts = BTreeMap::new();
        let mut loaded = Vec::new();
        for FileMapping { range, offset, file, is_executable } in &self.mappings {
            if *offset == 0 {
                starts.insert(&file.path, range.start);
            }
            if *is_executable
                && let Some(start) = starts.remove(&file.path)
                && let Some(binary) = file.binary()
            {
                loaded.extend(LoadedRuntime::in_binary(
                    space.clone(),
                    &file.path,
                    start,
                    Ok(binary.contents.clone()),
                ));
            }
        }
        loaded
    }

    fn capture(&self, noted: &NotedThread, is_first: bool) -> CapturedThread {
        let CoreFile { layout, notes, .. } = &*self.core;
        let state = match (notes.signal, layout.is_in_system_call(&noted.registers)) {
            (Some(signal), _) if is_first => ThreadState::Crashed(signal),
            (_, Some(true)) => ThreadState::Waiting,
            (_, Some(false)) => ThreadState::Running,
            (_, None) => ThreadState::Unknown,
        };
        CapturedThread {
            tid: noted.tid,
            name: notes.name.clone().filter(|_| noted.tid == self.pid),
            state,
            registers: layout.registers(&noted.registers),
            walk: Vec::new(),
            lock: None,
        }
    }

    fn warn_of(&mut self, shortfalls: Shortfalls) {
        self.warnings.extend(shortfalls.warnings);
        for path in shortfalls.unread_binaries {
            let mapping = self.mappings.iter().find(|mapping| mapping.file.path == path);
            let version = match mapping.map(|mapping| &mapping.file.identity) {
                Some(FileIdentity::BuildId(id)) => format!(" with the build id {}", hex(id)),
                _ => String::new(),
            };
            self.warnings.push(format!(
                "{}{version} is missing or has changed, so its frames have no names and their callers are unsure; \
                 give a copy of the machine's files with --symfs",
                printable_path(&path)
            ));
        }
        if shortfalls.has_nameless_code {
            let warning = if self.still.has_logs() {
                "some frames are in generated code that the process had not logged; a runtime that buffers its dump \
                 loses its last functions in a crash, unless it runs under `jitperf record`"
            } else {
                "some frames are in generated code, and no dump names it; run the program under `jitperf record`, which \
                 keeps the dump after a crash"
            };
            self.warnings.push(warning.to_owned());
        }
    }
}

/// The bytes from a stack pointer to the top of its stack.
fn stack_at(core: &CoreFile, pointer: u64) -> Bytes {
    let limited = |bytes: Bytes| bytes.slice(..bytes.len().min(LARGEST_STACK as usize));
    let is_guard = |segment: &file::Segment| segment.is_inaccessible;
    if core.segment_at(pointer).is_some_and(|segment| !is_guard(segment)) {
        return limited(core.bytes_at(pointer));
    }
    // The stack has overflowed. The frame that did so has stored nothing yet in the part that lies outside.
    let above = core.segments.iter().find(|segment| segment.range.start > pointer && !is_guard(segment));
    match above.filter(|segment| segment.range.start - pointer <= LARGEST_OVERSHOOT) {
        Some(segment) => {
            let outside = vec![0; (segment.range.start - pointer) as usize];
            [&outside[..], &limited(segment.bytes.clone())].concat().into()
        }
        None => Bytes::new(),
    }
}
