//! Opens the dumps and perf maps of running processes.

use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use jitperf_code::roots::Roots;
use jitperf_code::{CodeLog, DumpReader, PerfMapReader};
use jitperf_perf_data::Mmap;
use jitperf_target::Target;
use jitperf_target::contents::open_regular;

use super::jit_process::JitProcess;
use super::open_mapped;
use crate::mapped_file::{
    InodeMatch, is_older, path_of, perf_map_path, pid_of_dump, pid_of_perf_map, unmarked_dump_path,
};
use crate::{Finding, Problem};

pub(super) struct LogFinder {
    pub(super) roots: Roots,
    /// The dumps and perf maps that the user has named.
    pub(super) given: Vec<PathBuf>,
    /// ELF's number for the CPU.
    pub(super) machine: u16,
    pub(super) findings: Vec<Finding>,
}

/// A log that only its name ties to a process.
struct NamedLog {
    path: PathBuf,
    file: io::Result<File>,
    /// Whether the log lies where the process would have made it, so that an earlier process may have left it.
    is_in_place: bool,
}

impl NamedLog {
    fn in_place(path: &Path, file: io::Result<File>) -> Self {
        Self { path: path.to_owned(), file, is_in_place: true }
    }

    fn from_user(path: &Path, file: io::Result<File>) -> Self {
        Self { path: path.to_owned(), file, is_in_place: false }
    }
}

impl LogFinder {
    pub(super) fn report(&mut self, path: &Path, problem: Problem) {
        self.findings.push(Finding::new(path, None, problem));
    }

    /// Opens the dump that a mapping announces, unless that dump is being read already. `early` is the mapping's file, if
    /// it has been opened.
    pub(super) fn open_announced(
        &mut self,
        jit: &mut JitProcess,
        mmap: &Mmap<'_>,
        early: Option<File>,
    ) -> Option<Box<dyn CodeLog>> {
        jit.has_marker = true;
        let path = path_of(mmap.path);
        let Some(file) = self.open_users_copy(path).or_else(|| open_marked_dump(&jit.target, mmap, early))
        else {
            self.report(path, Problem::MissingDump { pid: mmap.pid });
            return None;
        };
        if !jit.start_reading(&file) {
            return None;
        }
        Some(Box::new(DumpReader::growing(path, file, self.machine)))
    }

    /// Opens a file that the user has given to stand for the dump at `path`.
    fn open_users_copy(&self, path: &Path) -> Option<File> {
        let given = self.given.iter().filter(|given| given.file_name() == path.file_name()).cloned();
        given.chain(self.roots.copies_of(path)).find_map(|copy| open_regular(&copy).ok())
    }

    /// Opens the logs that have the process's pid in their names, and are not being read yet. `program_start` is in
    /// nanoseconds since 1970.
    pub(super) fn open_unannounced(
        &mut self,
        jit: &mut JitProcess,
        pid: u32,
        program_start: u64,
    ) -> Vec<Box<dyn CodeLog>> {
        jit.has_stale_map = false;
        let mut logs: Vec<Box<dyn CodeLog>> = Vec::new();
        for NamedLog { path, file, is_in_place } in self.named_logs(jit) {
            let is_map = pid_of_perf_map(&path).is_some();
            let file = match file {
                Ok(file) => file,
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                // The process may not be allowed into its own working directory.
                Err(error) if !is_map && error.kind() == io::ErrorKind::PermissionDenied => continue,
                Err(error) => {
                    if jit.refused_logs.insert(path.clone()) {
                        self.report(&path, Problem::RefusedLog(error));
                    }
                    continue;
                }
            };
            if is_in_place && is_older(&file, program_start) {
                jit.has_stale_map |= is_map;
                continue;
            }
            if !jit.start_reading(&file) {
                continue;
            }
            if is_map {
                logs.push(Box::new(PerfMapReader::growing(&path, file, self.machine)));
            } else {
                if is_in_place {
                    self.report(&path, Problem::UnmarkedDump { pid });
                }
                logs.push(Box::new(DumpReader::growing(&path, file, self.machine)));
            }
        }
        logs
    }

    /// Tries to open a log at each path where the process may have one.
    fn named_logs(&self, jit: &JitProcess) -> Vec<NamedLog> {
        let target = &jit.target;
        let mut logs = Vec::new();
        for given in &self.given {
            let named_pid = pid_of_perf_map(given).or_else(|| pid_of_dump(given));
            if named_pid.is_none_or(|pid| pid == target.pid || pid == target.own_pid) {
                logs.push(NamedLog::from_user(given, open_regular(given)));
            }
        }

        let map = perf_map_path(target.own_pid);
        for copy in self.roots.copies_of(&map) {
            logs.push(NamedLog::from_user(&map, open_regular(&copy)));
        }
        logs.push(NamedLog::in_place(&map, target.open_by_name(&map)));

        if !jit.has_marker {
            let dump = unmarked_dump_path(target.own_pid);
            let name = dump.file_name().unwrap_or_default();
            logs.push(NamedLog::in_place(&dump, target.open_by_name(&dump)));
            logs.push(NamedLog::in_place(&dump, target.open_in_working_directory(name)));
        }
        logs
    }
}

/// Opens the file behind a dump's marker: through the mapping, or else through a descriptor of the process.
fn open_marked_dump(target: &Target, marker: &Mmap<'_>, early: Option<File>) -> Option<File> {
    let may_be_the_dump = |file: &File| {
        file.metadata()
            .is_ok_and(|metadata| InodeMatch::of(&marker.identity, &metadata) != InodeMatch::Different)
    };
    if let Some(file) = early.filter(may_be_the_dump) {
        return Some(file);
    }
    let target = target.refreshed();
    if let Some(file) = open_mapped(&target, marker).filter(may_be_the_dump) {
        return Some(file);
    }
    target.open_descriptor(|name: &Path| path_of(name.as_os_str().as_bytes()) == path_of(marker.path))
}
