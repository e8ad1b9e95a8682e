//! Finds the files of running processes, as each of them sees the file system.

mod binaries;
mod holds;
mod jit;
mod memory_image;
pub mod procfs;

use std::mem;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use binaries::Binaries;
use holds::Handle;
pub use holds::{Holder, Holds};
use jit::{Jit, since_1970};
use jitperf_code::roots::Roots;
use jitperf_code::{CodeLog, DumpReader, PerfMapReader};
use jitperf_perf_data::contents::open_regular;
use jitperf_perf_data::{Mmap, Task};
use rustc_hash::FxHashMap;
use rustix::time::ClockId;

use crate::mapped_file::{is_older, path_of, perf_map_path, pid_in_name, unmarked_dump_path};
use crate::recorded::Whereabouts;
use crate::{Backing, Files, Finding, MappedFile, Problem};

pub struct LiveFiles {
    holds: Holds,
    /// The file of the last mapping, until it is known whether that announces a dump.
    last_held: Option<Handle>,
    binaries: Binaries,
    roots: Roots,
    /// Dumps and perf maps that the user has named.
    given: Vec<PathBuf>,
    /// The processes in which the recorder has woken an agent.
    woken: Vec<u32>,
    machine: u16,
    jits: FxHashMap<u32, Jit>,
    /// When each process last called `exec`, on the monotonic clock.
    executed: FxHashMap<u32, u64>,
    /// The processes whose end the kernel has reported while they ran on, with their programs.
    outlived: FxHashMap<u32, PathBuf>,
    findings: Vec<Finding>,
}

impl LiveFiles {
    pub fn new(recording: &Path, whereabouts: Whereabouts<'_>, machine: u16, holds: Holds) -> Self {
        let roots = Roots::new(recording, whereabouts.symfs);
        let (woken, jits, executed, outlived, findings) = Default::default();
        let binaries = Binaries::new(roots.clone());
        Self {
            holds,
            last_held: None,
            binaries,
            roots,
            given: whereabouts.logs.to_vec(),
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
}

impl Files for LiveFiles {
    const ARE_RUNNING: bool = true;

    fn mapped(&mut self, mmap: &Mmap<'_>) -> Rc<MappedFile> {
        let hold = self.holds.take(mmap);
        if Jit::is_shown_by(mmap) {
            self.jits.entry(mmap.pid).or_insert_with(|| hold.jit.unwrap_or_else(|| Jit::of(mmap.pid)));
        }
        self.last_held = hold.file;
        self.binaries.file(mmap, self.last_held.as_ref().map(Handle::path))
    }

    fn announced(&mut self, mmap: &Mmap<'_>, file: &MappedFile) -> Option<Box<dyn CodeLog>> {
        let held = self.last_held.take();
        let (Backing::Marker(_), pid, path) = (file.backing, mmap.pid, path_of(mmap.path)) else {
            return None;
        };
        let jit = self.jits.entry(pid).or_insert_with(|| Jit::of(pid));
        jit.has_marker = true;
        let given = self.given.iter().filter(|given| given.file_name() == path.file_name()).cloned();
        let own = held
            .iter()
            .map(Handle::path)
            .chain([procfs::mapped_file(pid, &mmap.range), jit.reach(pid, path)]);
        let mut candidates =
            given.chain(self.roots.copies_of(path)).chain(own).chain(procfs::descriptors_of(pid, path));
        let Some(opened) = candidates.find_map(|path| open_regular(&path).ok()) else {
            self.findings.push(Finding::new(path, None, Problem::MissingDump { pid }));
            return None;
        };
        jit.is_new(&opened).then(|| Box::new(DumpReader::growing(path, opened, self.machine)) as _)
    }

    fn unannounced(&mut self, pid: u32, time: u64) -> Vec<Box<dyn CodeLog>> {
        // Whatever is there by now belongs to the program that the process has gone on to.
        if self.executed.get(&pid).is_some_and(|&executed| executed > time) {
            return Vec::new();
        }
        let jit = self.jits.entry(pid).or_insert_with(|| Jit::of(pid));
        let (own_pid, machine) = (jit.own_pid, self.machine);
        let (map, dump) = (perf_map_path(own_pid), unmarked_dump_path(own_pid));
        let is_own = |path: &&PathBuf| {
            let named = pid_in_name(path, "perf-", ".map").or_else(|| pid_in_name(path, "jit-", ".dump"));
            named.is_none_or(|named| named == pid || named == own_pid)
        };
        let given = self.given.iter().filter(is_own).map(|path| (path.clone(), path.clone()));
        let began = self.executed.get(&pid).map_or(jit.started, |&time| since_1970(ClockId::Monotonic, time));
        let is_stale = |path: &Path| path.metadata().is_ok_and(|it| is_older(&it, began));
        jit.has_stale_map = is_stale(&jit.reach(pid, &map));
        let in_place = (!jit.has_stale_map).then(|| jit.reach(pid, &map));
        let maps = self.roots.copies_of(&map).chain(in_place).map(|at| (map.clone(), at));
        let in_working_directory = format!("/proc/{pid}/cwd/jit-{own_pid}.dump").into();
        let unmarked = [jit.reach(pid, &dump), in_working_directory].into_iter().filter(|at| !is_stale(at));
        let unmarked = unmarked.map(|at| (dump.clone(), at));
        let has_marker = jit.has_marker;
        let mut logs: Vec<Box<dyn CodeLog>> = Vec::new();
        for (path, at) in given.chain(maps).chain(unmarked.filter(|_| !has_marker)).collect::<Vec<_>>() {
            let Some(file) = open_regular(&at).ok().filter(|file| jit.is_new(file)) else { continue };
            if pid_in_name(&path, "perf-", ".map").is_some() {
                logs.push(Box::new(PerfMapReader::growing(&path, file, machine)));
            } else {
                self.findings
                    .extend((path == dump).then(|| Finding::new(&path, None, Problem::UnmarkedDump { pid })));
                logs.push(Box::new(DumpReader::growing(&path, file, machine)));
            }
        }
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
                &perf_map_path(jit.own_pid),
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
