//! Finds the files of running processes, as each of them sees the file system.
//!
//! [`ProcessFiles`] has another implementation for finished recordings. The top of `files.rs` says why.

mod binaries;
mod early;
mod jit_process;
mod logs;
mod memory_image;

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{io, mem};

use bytes::Bytes;
use jitperf_code::CodeLog;
use jitperf_code::roots::Roots;
use jitperf_perf_data::{FileIdentity, Mmap};
use jitperf_target::procfs::MemoryMap;
use jitperf_target::{Ending, Target, contents, procfs};
use rustc_hash::FxHashMap;
use rustix::time::ClockId;

use self::binaries::LiveBinaries;
use self::early::OpenedEarly;
pub use self::early::{EarlyFiles, EarlyOpener};
use self::jit_process::{JitProcess, since_1970};
use self::logs::LogFinder;
use crate::mapped_file::{InodeMatch, backing_of, inode_of, path_of, perf_map_path};
use crate::recorded::GivenPaths;
use crate::{Backing, Finding, MappingFiles, Problem, ProcessEvent, ProcessFiles};

/// A larger source file is not read for the names of its functions.
pub const LARGEST_SOURCE: u64 = 4 << 20;

pub struct LiveFiles {
    early_files: EarlyFiles,
    binaries: LiveBinaries,
    logs: LogFinder,
    /// The processes in which the recorder has woken an agent.
    woken: Vec<u32>,
    /// By pid, the processes whose present program generates code.
    jits: FxHashMap<u32, JitProcess>,
    /// By pid, each process as it was when it last mapped a file. Its samples may come after its end.
    last_seen: FxHashMap<u32, Target>,
    /// By pid, when each process last called `exec`, on the monotonic clock.
    last_execs: FxHashMap<u32, u64>,
    /// By pid, the programs of the processes that ran on after the kernel had reported their end.
    privileged: FxHashMap<u32, PathBuf>,
}

impl LiveFiles {
    /// `machine` is ELF's number for the CPU.
    pub fn new(recording: &Path, given: GivenPaths<'_>, machine: u16, early_files: EarlyFiles) -> Self {
        let roots = Roots::new(recording, given.symfs);
        Self {
            early_files,
            binaries: LiveBinaries::new(roots.clone()),
            logs: LogFinder { roots, given: given.logs.to_vec(), machine, findings: Vec::new() },
            woken: Vec::new(),
            jits: FxHashMap::default(),
            last_seen: FxHashMap::default(),
            last_execs: FxHashMap::default(),
            privileged: FxHashMap::default(),
        }
    }

    pub fn with_woken(self, woken: Vec<u32>) -> Self {
        Self { woken, ..self }
    }
}

impl ProcessFiles for LiveFiles {
    fn open_mapping(&mut self, mmap: &Mmap<'_>) -> MappingFiles {
        let OpenedEarly { target: early_target, file: early_file, jit: early_jit } =
            self.early_files.take(mmap);
        if let Some(target) = &early_target {
            self.last_seen.insert(mmap.pid, target.clone());
        }
        if !JitProcess::is_shown_by(mmap) {
            let file = self.binaries.file(mmap, early_target, early_file);
            return MappingFiles { file, log: None, target: None };
        }

        let new_jit = || early_jit.unwrap_or_else(|| JitProcess::new(Target::of_or_like_us(mmap.pid)));
        let jit = self.jits.entry(mmap.pid).or_insert_with(new_jit);
        if let Some(newer) = &early_target {
            jit.target = newer.clone();
        }
        let file = self.binaries.file(mmap, early_target, None);
        let is_marker = matches!(backing_of(path_of(mmap.path)), Backing::Marker(_));
        let log = if is_marker { self.logs.open_announced(jit, mmap, early_file) } else { None };
        MappingFiles { file, log, target: Some(jit.target.clone()) }
    }

    fn find_unannounced_logs(&mut self, pid: u32, time: u64) -> Vec<Box<dyn CodeLog>> {
        let last_exec = self.last_execs.get(&pid).copied();
        // Whatever is there by now belongs to the program that the process has gone on to.
        if last_exec.is_some_and(|exec| exec > time) {
            return Vec::new();
        }
        let jit = self.jits.entry(pid).or_insert_with(|| JitProcess::new(Target::of_or_like_us(pid)));
        jit.target = jit.target.refreshed();
        let program_start = last_exec.map_or(jit.started, |exec| since_1970(ClockId::Monotonic, exec));
        self.logs.open_unannounced(jit, pid, program_start)
    }

    fn read_source(&self, pid: u32, path: &Path) -> Option<Bytes> {
        read_source(&Target::of(pid).or_else(|| self.last_seen.get(&pid).cloned())?, path)
    }

    fn take_ending(&mut self, pid: u32) -> Option<Ending> {
        self.early_files.take_ending(pid)
    }

    fn is_sandboxed(&self, pid: u32) -> bool {
        let confinement = |pid| procfs::status(pid).map(|status| (status.nonewprivs, status.seccomp));
        confinement(pid).is_some_and(|theirs| Some(theirs) != confinement(std::process::id()))
    }

    fn has_woken(&self, pid: u32) -> bool {
        self.woken.contains(&pid)
    }

    fn note_process_event(&mut self, event: ProcessEvent, time: u64) {
        match event {
            ProcessEvent::Fork { .. } => {}
            ProcessEvent::Exec { pid } => {
                self.last_execs.insert(pid, time);
                self.jits.remove(&pid);
                // The first thread also ends when another thread calls `exec`.
                self.privileged.remove(&pid);
            }
            // The kernel takes its events from a process that gains privileges at an `exec`, and reports its end.
            ProcessEvent::Exit { pid } => {
                if let Some(program) = procfs::program_unless_ending(pid) {
                    self.privileged.insert(pid, program);
                }
            }
        }
    }

    fn forget_process(&mut self, pid: u32) {
        self.last_seen.remove(&pid);
        self.last_execs.remove(&pid);
        // A stale map is reported only now, since the process might still have written it anew.
        if let Some(jit) = self.jits.remove(&pid)
            && jit.has_stale_map
        {
            self.logs.report(&perf_map_path(jit.target.own_pid), Problem::StalePerfMap { pid });
        }
        self.binaries.forget_unused();
    }

    fn take_findings(&mut self) -> Vec<Finding> {
        let mut findings = mem::take(&mut self.logs.findings);
        for (pid, program) in self.privileged.drain() {
            findings.push(Finding::new(&program, None, Problem::Privileged { pid }));
        }
        findings
    }
}

/// Reads a source file of a process, by the path that its interpreter has for it.
///
/// A relative path held in the working directory of its time. So it is tried in the first one and in the present one, and
/// gives nothing if those have different files.
pub fn read_source(target: &Target, path: &Path) -> Option<Bytes> {
    let read_in = |directory: &Path| {
        let file = target.open(&directory.join(path)).ok()?;
        contents::copy(&file, LARGEST_SOURCE).ok()
    };
    if path.is_absolute() {
        return read_in(Path::new("/"));
    }
    // A process that has ended is likely to have kept the directory in which we have started it.
    let present = procfs::working_directory(target.pid).or_else(|| std::env::current_dir().ok())?;
    let first = procfs::variable(target.pid, "PWD").map(OsString::from_vec);
    match (read_in(&target.own_path(&present)), first.and_then(|first| read_in(first.as_ref()))) {
        (Some(one), Some(other)) if one != other => None,
        (one, other) => one.or(other),
    }
}

/// The contents of a binary that `/proc` lists among a process's mappings. If the file has been deleted or replaced, or
/// is outside the process's root, they may be only the parts that are loaded.
pub fn read_listed_binary(target: &Target, mapping: &MemoryMap) -> io::Result<Bytes> {
    let (major, minor) = mapping.dev;
    let identity = FileIdentity::Inode { major: major as u32, minor: minor as u32, inode: mapping.inode };
    let open_if = |target: &Target, accepted: &[InodeMatch]| {
        let file = target.open_listed(mapping)?;
        if !accepted.contains(&InodeMatch::of(&identity, &file.metadata()?)) {
            return Err(io::ErrorKind::NotFound.into());
        }
        contents::of(&file)
    };
    // Under `chroot`, the listed path starts at our root.
    open_if(target, &[InodeMatch::Same, InodeMatch::Incomparable])
        .or_else(|_| open_if(&target.on_this_machine(), &[InodeMatch::Same]))
        .or_else(|error| memory_image::read(target.pid, mapping.address.0).ok_or(error))
}

/// Opens the mapping's file, or else what the process has at its path now.
fn open_mapped(target: &Target, mmap: &Mmap<'_>) -> Option<File> {
    target.open_mapped(&mmap.range, path_of(mmap.path), inode_of(&mmap.identity)).ok()
}
