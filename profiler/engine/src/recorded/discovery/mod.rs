//! Finds the dumps and perf maps of a recording's processes, and tells which address space each belongs to.
//!
//! Three kinds of logs are added, in this order:
//!
//! 1. `given`: the files that the user has named. Such a dump may stand in for a marked dump.
//! 2. `marked`: the dumps that processes have announced by mapping them.
//! 3. `unannounced`: perf maps and other dumps, which only the pid in their names ties to a process.

mod given;
mod location;
mod marked;
mod unannounced;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use jitperf_code::roots::Roots;
use jitperf_code::{Change, CodeLog, DumpReader, Effect, PerfMapReader};
use jitperf_perf_data::Recording;
use rustc_hash::FxHashSet;

use super::Survey;
use super::clock::RecordingClock;
use super::survey::AddressSpace;
use crate::feed::Feed;
use crate::mapped_file::perf_map_path;
use crate::{Backing, ClockProblem, Finding, Problem};

/// Where the flags are in a dump's header.
const FLAGS_OFFSET: u64 = 32;

/// What a search has found.
#[derive(Default)]
pub(super) struct FoundLogs {
    pub(super) feeds: Vec<(AddressSpace, Feed)>,
    /// The contents of each file, by the path at which a reader of the recording would look for it.
    pub(super) files: Vec<(PathBuf, Bytes)>,
    /// How many functions the logs have. A perf map beside a dump repeats the dump, and is not counted.
    pub(super) functions: u64,
    pub(super) findings: Vec<Finding>,
    pids_with_dump: FxHashSet<u32>,
}

pub(super) struct LogSearch<'a> {
    recording: &'a Recording,
    survey: &'a Survey,
    roots: &'a Roots,
    /// ELF's number for the CPU.
    machine: u16,
    found: FoundLogs,
}

/// A dump that has been read to its end.
struct WholeDump {
    reader: DumpReader,
    changes: Vec<Change>,
}

impl From<(DumpReader, Vec<Change>)> for WholeDump {
    fn from((reader, changes): (DumpReader, Vec<Change>)) -> Self {
        Self { reader, changes }
    }
}

impl<'a> LogSearch<'a> {
    pub(super) fn new(recording: &'a Recording, survey: &'a Survey, roots: &'a Roots, machine: u16) -> Self {
        Self { recording, survey, roots, machine, found: FoundLogs::default() }
    }

    /// Reads the files that the user has named, and looks for no others.
    pub(super) fn read_only(mut self, given: &[PathBuf]) -> FoundLogs {
        self.add_given(given, &mut self.markers());
        self.found
    }

    /// Reads the files that the user has named, and all others that can be found.
    pub(super) fn find_all(mut self, given: &[PathBuf]) -> FoundLogs {
        let mut markers = self.markers();
        self.add_given(given, &mut markers);
        self.add_marked(&markers);
        self.add_unannounced(&markers);
        self.found
    }

    fn report(&mut self, path: &Path, problem: Problem) {
        self.found.findings.push(Finding::new(path, None, problem));
    }

    /// The owner of a dump with no marker: the address space that has memory where the dump has its first code.
    /// With a `pid`, only that process is considered.
    fn owner_by_address(&self, dump: &WholeDump, pid: Option<u32>) -> Option<AddressSpace> {
        let address = dump.changes.iter().find_map(|change| match change.effect {
            Effect::Load { start, .. } => Some(start),
            _ => None,
        })?;
        self.survey.last_to_map(|mapping| {
            pid.is_none_or(|pid| pid == mapping.pid) && mapping.range.contains(&address)
        })
    }

    /// A perf map has no times, and each program that gets the pid writes it anew. So it belongs to the last of them
    /// that generated code.
    fn owner_of_perf_map(&self, pid: u32) -> Option<AddressSpace> {
        let last_jit = self.survey.last_to_map(|mapping| {
            mapping.pid == pid
                && mapping.executable
                && mapping.backing == Backing::Memory
                && !mapping.is_provided_by_kernel
        });
        last_jit.or(self.survey.last_address_space(pid))
    }

    /// `recorded_path` is where a reader of the recording would look for the dump.
    fn add_dump(
        &mut self,
        dump: WholeDump,
        owner: AddressSpace,
        marker_time: Option<u64>,
        recorded_path: &Path,
    ) {
        let WholeDump { reader, mut changes } = dump;
        let Some(header) = reader.header() else { return };
        let alignment = self.clock().align(&header, &mut changes, marker_time);
        if let Some(problem) = alignment.problem {
            let is_about_flag = matches!(problem, ClockProblem::FlagMissing | ClockProblem::FlagWrong);
            let offset = is_about_flag.then_some(FLAGS_OFFSET);
            self.found.findings.push(Finding::new(reader.path(), offset, Problem::Clock(problem)));
        }

        self.found.functions += reader.function_count();
        if !changes.is_empty() {
            self.found.pids_with_dump.insert(owner.pid);
        }
        self.found.files.push((recorded_path.to_owned(), reader.bytes()));
        let mut feed = Feed::complete(Box::new(reader), changes);
        feed.has_exact_times = alignment.is_exact;
        self.found.feeds.push((owner, feed));
    }

    fn clock(&self) -> RecordingClock {
        let schema = &self.recording.schema;
        RecordingClock {
            is_timed: schema.is_timed(),
            id: schema.attrs()[0].clock(),
            end_time: self.survey.end_time,
            conversion: self.survey.time_conversion,
        }
    }

    /// Gives a perf map to each process in `pids`. `named_pid` is the pid in the map's name.
    fn add_perf_map(&mut self, path: &Path, file: io::Result<File>, named_pid: u32, pids: &[u32]) {
        let bytes = match file.and_then(|file| PerfMapReader::contents(&file)) {
            Ok(bytes) => bytes,
            Err(error) => {
                self.report(path, Problem::Log(jitperf_code::Problem::Unreadable(error)));
                return;
            }
        };
        let (mut reader, changes) = PerfMapReader::whole(path, &bytes, self.machine);
        self.found
            .findings
            .extend(reader.take_findings().into_iter().map(|finding| finding.map(Problem::Log)));
        if !pids.iter().any(|pid| self.found.pids_with_dump.contains(pid)) {
            self.found.functions += changes.len() as u64;
        }
        for &pid in pids {
            if let Some(owner) = self.owner_of_perf_map(pid) {
                // A feed needs a reader of its own, though here only for the path.
                let (empty_reader, _) = PerfMapReader::whole(path, &Bytes::new(), self.machine);
                self.found.feeds.push((owner, Feed::complete(Box::new(empty_reader), changes.clone())));
            }
        }
        self.found.files.push((perf_map_path(named_pid), bytes));
    }
}
