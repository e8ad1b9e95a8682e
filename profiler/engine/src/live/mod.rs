//! Finds the files of running processes, as each of them sees the file system.

mod binaries;
mod holds;
mod jit;
mod memory_image;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::{io, mem};

use binaries::LiveBinaries;
use holds::open_mapped;
pub use holds::{EarlyFiles, EarlyOpener};
use jit::{JitProcess, since_1970};
use jitperf_code::roots::Roots;
use jitperf_code::{CodeLog, DumpReader, PerfMapReader};
use jitperf_perf_data::{Mmap, Task};
use jitperf_target::contents::open_regular;
use jitperf_target::{Target, procfs};
use rustc_hash::FxHashMap;
use rustix::time::ClockId;

use crate::mapped_file::{
    backing_of, is_inode, is_older, path_of, perf_map_path, pid_in_name, unmarked_dump_path,
};
use crate::recorded::GivenPaths;
use crate::{Backing, Files, Finding, MappingFiles, Problem};

pub struct LiveFiles {
    holds: EarlyFiles,
    binaries: LiveBinaries,
    roots: Roots,
    /// Dumps and perf maps that the user has named.
    given: Vec<PathBuf>,
    /// The processes in which the recorder has woken an agent.
    woken: Vec<u32>,
    machine: u16,
    jits: FxHashMap<u32, JitProcess>,
    /// When each process last called `exec`, on the monotonic clock.
    executed: FxHashMap<u32, u64>,
    /// The processes whose end the kernel has reported while they ran on, with their programs.
    outlived: FxHashMap<u32, PathBuf>,
    findings: Vec<Finding>,
}

impl LiveFiles {
    pub fn new(recording: &Path, given_paths: GivenPaths<'_>, machine: u16, holds: EarlyFiles) -> Self {
        let roots = Roots::new(recording, given_paths.symfs);
        let (woken, jits, executed, outlived, findings) = Default::default();
        let binaries = LiveBinaries::new(roots.clone());
        Self {
            holds,
            binaries,
            roots,
            given: given_paths.logs.to_vec(),
            woken,
            machine,
            jits,
            executed,
            outlived,
            findings,
        }
    }

    pub fn with_woken(self, woken: Vec<u32>) -> Self {
        Self { woken, ..self }
    }

    /// The dump that a mapping announces, unless it is being read already. `held` is the mapping's file.
    fn announced(&mut self, mmap: &Mmap<'_>, held: Option<File>) -> Option<Box<dyn CodeLog>> {
        let (pid, path) = (mmap.pid, path_of(mmap.path));
        let jit = self.jits.get_mut(&pid)?;
        jit.has_marker = true;
        let given = self.given.iter().filter(|given| given.file_name() == path.file_name()).cloned();
        let named_by_user = given.chain(self.roots.copies_of(path)).find_map(|path| open_regular(&path).ok());
        let is_no_other =
            |file: &File| file.metadata().is_ok_and(|it| is_inode(&mmap.identity, &it) != Some(false));
        let opened = named_by_user.or(held.filter(is_no_other)).or_else(|| {
            let target = jit.target.refreshed();
            let is_its_name = |name: &Path| path_of(name.as_os_str().as_encoded_bytes()) == path;
            open_mapped(&target, mmap).filter(is_no_other).or_else(|| target.open_descriptor(is_its_name))
        });
        let Some(opened) = opened else {
            self.findings.push(Finding::new(path, None, Problem::MissingDump { pid }));
            return None;
        };
        jit.is_new(&opened).then(|| Box::new(DumpReader::growing(path, opened, self.machine)) as _)
    }
}

/// A log that only its name ties to a process.
struct NamedLog {
    path: PathBuf,
    file: io::Result<File>,
    /// Whether it lies where the process would have made it, so that an earlier process may have left it.
    is_in_place: bool,
}

impl LiveFiles {
    fn named_logs(&self, jit: &JitProcess) -> Vec<NamedLog> {
        let target = &jit.target;
        let (map, dump) = (perf_map_path(target.own_pid), unmarked_dump_path(target.own_pid));
        let mut logs = Vec::new();
        let mut add =
            |path: &Path, file, is_in_place| logs.push(NamedLog { path: path.into(), file, is_in_place });
        for given in &self.given {
            let named = pid_in_name(given, "perf-", ".map").or_else(|| pid_in_name(given, "jit-", ".dump"));
            if named.is_none_or(|named| named == target.pid || named == target.own_pid) {
                add(given, open_regular(given), false);
            }
        }
        for copy in self.roots.copies_of(&map) {
            add(&map, open_regular(&copy), false);
        }
        add(&map, target.open_by_name(&map), true);
        if !jit.has_marker {
            add(&dump, target.open_by_name(&dump), true);
            add(&dump, target.open_in_working_directory(dump.file_name().unwrap_or_default()), true);
        }
        logs
    }
}

impl Files for LiveFiles {
    fn mapped(&mut self, mmap: &Mmap<'_>) -> MappingFiles {
        let hold = self.holds.take(mmap);
        let mut target = None;
        if JitProcess::is_shown_by(mmap) {
            let new = || hold.jit.unwrap_or_else(|| JitProcess::of(Target::of_or_like_us(mmap.pid)));
            let jit = self.jits.entry(mmap.pid).or_insert_with(new);
            if let Some(newer) = &hold.target {
                jit.target = newer.clone();
            }
            target = Some(jit.target.clone());
        }
        if matches!(backing_of(path_of(mmap.path)), Backing::Marker(_)) {
            let file = self.binaries.file(mmap, hold.target, None);
            return MappingFiles { file, log: self.announced(mmap, hold.file), target };
        }
        MappingFiles { file: self.binaries.file(mmap, hold.target, hold.file), log: None, target }
    }

    fn unannounced(&mut self, pid: u32, time: u64) -> Vec<Box<dyn CodeLog>> {
        // Whatever is there by now belongs to the program that the process has gone on to.
        if self.executed.get(&pid).is_some_and(|&executed| executed > time) {
            return Vec::new();
        }
        let mut jit = self.jits.remove(&pid).unwrap_or_else(|| JitProcess::of(Target::of_or_like_us(pid)));
        jit.target = jit.target.refreshed();
        jit.has_stale_map = false;
        let began = self.executed.get(&pid).map_or(jit.started, |&time| since_1970(ClockId::Monotonic, time));
        let mut logs: Vec<Box<dyn CodeLog>> = Vec::new();
        for NamedLog { path, file, is_in_place } in self.named_logs(&jit) {
            let is_map = pid_in_name(&path, "perf-", ".map").is_some();
            match file {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                // The process may not be allowed into its own working directory.
                Err(error) if !is_map && error.kind() == io::ErrorKind::PermissionDenied => {}
                Err(cause) => {
                    if jit.refused.insert(path.clone()) {
                        self.findings.push(Finding::new(&path, None, Problem::RefusedLog(cause)));
                    }
                }
                Ok(file) if is_in_place && file.metadata().is_ok_and(|it| is_older(&it, began)) => {
                    jit.has_stale_map |= is_map;
                }
                Ok(file) if !jit.is_new(&file) => {}
                Ok(file) if is_map => logs.push(Box::new(PerfMapReader::growing(&path, file, self.machine))),
                Ok(file) => {
                    if is_in_place {
                        self.findings.push(Finding::new(&path, None, Problem::UnmarkedDump { pid }));
                    }
                    logs.push(Box::new(DumpReader::growing(&path, file, self.machine)));
                }
            }
        }
        self.jits.insert(pid, jit);
        logs
    }

    fn is_sandboxed(&self, pid: u32) -> bool {
        let confinement = |pid| procfs::status(pid).map(|status| (status.nonewprivs, status.seccomp));
        confinement(pid).is_some_and(|theirs| Some(theirs) != confinement(std::process::id()))
    }

    fn has_woken(&self, pid: u32) -> bool {
        self.woken.contains(&pid)
    }

    /// The kernel takes its events from a process that gains privileges at an `exec`, and reports its end.
    fn exited(&mut self, Task { pid, tid }: Task) {
        if pid == tid
            && let Some(program) = procfs::program_unless_ending(pid)
        {
            self.outlived.insert(pid, program);
        }
    }

    fn executed(&mut self, pid: u32, time: u64) {
        self.executed.insert(pid, time);
        // The first thread also ends when another one calls `exec`.
        self.outlived.remove(&pid);
        self.jits.remove(&pid);
    }

    fn forget(&mut self, pid: u32) {
        self.executed.remove(&pid);
        if let Some(jit) = self.jits.remove(&pid).filter(|jit| jit.has_stale_map) {
            self.findings.push(Finding::new(
                &perf_map_path(jit.target.own_pid),
                None,
                Problem::StalePerfMap { pid },
            ));
        }
        self.binaries.forget_unused();
    }

    fn take_findings(&mut self) -> Vec<Finding> {
        let privileged = self
            .outlived
            .drain()
            .map(|(pid, program)| Finding::new(&program, None, Problem::Privileged { pid }));
        mem::take(&mut self.findings).into_iter().chain(privileged).collect()
    }
}
