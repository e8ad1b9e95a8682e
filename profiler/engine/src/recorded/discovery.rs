//! Finds the dumps and perf maps of a recording's processes.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use jitperf_code::roots::Roots;
use jitperf_code::{Change, CodeLog, DumpReader, Effect, PerfMapReader};
use jitperf_perf_data::{Attr, Schema};
use jitperf_target::Target;
use jitperf_target::contents::open_regular;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::survey::AddressSpace;
use super::{SeenMapping, Survey, clock};
use crate::feed::Feed;
use crate::mapped_file::{is_older, perf_map_path, pid_in_name, unmarked_dump_path};
use crate::{Backing, ClockProblem, Finding, Problem};

type Dump = (DumpReader, Vec<Change>);

/// A dump that a process has announced.
struct Marker {
    life: AddressSpace,
    path: PathBuf,
    /// The pid in its name. It is not the recording's if the process had a pid namespace.
    own_pid: u32,
    time: Option<u64>,
    found: Option<LogLocation>,
    /// Whether a dump that the user named stands in for it.
    replaced: bool,
}

/// Where a process's file is now.
enum LogLocation {
    At(PathBuf),
    /// In the root of the process, which is still running in a container.
    InProcess(Target, PathBuf),
}

impl LogLocation {
    fn first_of(mut paths: impl Iterator<Item = PathBuf>) -> Option<Self> {
        paths.find(|path| path.exists()).map(Self::At)
    }

    fn path(&self) -> &Path {
        let (Self::At(path) | Self::InProcess(_, path)) = self;
        path
    }

    fn open(&self) -> io::Result<File> {
        match self {
            Self::At(path) => open_regular(path),
            Self::InProcess(target, path) => target.open_by_name(path),
        }
    }

    fn read_dump(&self, machine: u16) -> Result<Dump, jitperf_code::Finding> {
        let unreadable =
            |error| jitperf_code::Finding::new(self.path(), None, jitperf_code::Problem::Unreadable(error));
        DumpReader::whole_in(self.path(), &self.open().map_err(unreadable)?, machine)
    }
}

/// What to look for, and where.
pub(super) struct LogSearch<'a> {
    pub(super) survey: &'a Survey,
    pub(super) schema: &'a Schema,
    pub(super) roots: &'a Roots,
    pub(super) machine: u16,
    /// The user whose file the recording is.
    pub(super) owner: Option<u32>,
    /// What makes a time of the recording one since 1970, if it says.
    pub(super) epoch_offset: Option<u64>,
}

#[derive(Default)]
pub(super) struct Logs {
    pub(super) feeds: Vec<(AddressSpace, Feed)>,
    /// Each file, by where a reader of the recording would look for it.
    pub(super) files: Vec<(PathBuf, Bytes)>,
    /// A perf map beside a dump repeats it, and is not counted.
    pub(super) functions: u64,
    pub(super) findings: Vec<Finding>,
    with_dump: FxHashSet<u32>,
}

impl LogSearch<'_> {
    /// `given` are files that the user named. With `only_given`, no others are looked for.
    pub(super) fn run(&self, given: &[PathBuf], only_given: bool) -> Logs {
        let (mut logs, mut markers) = (Logs::default(), self.markers());
        for path in given {
            self.add_given(&mut logs, path, &mut markers);
        }
        if !only_given {
            markers.retain(|marker| !marker.replaced);
            self.add_marked(&mut logs, &markers);
            self.add_unannounced(&mut logs, &markers);
        }
        logs
    }

    fn markers(&self) -> Vec<Marker> {
        let mut seen = FxHashSet::default();
        let markers = self.survey.markers.iter().filter_map(|(index, path)| {
            let mapping = &self.survey.mappings[*index];
            let (Backing::Marker(own_pid), life) = (mapping.backing, self.survey.life_of(mapping)) else {
                return None;
            };
            // A program that only reads a dump maps it too, but not to execute.
            ((mapping.executable || own_pid == mapping.pid) && seen.insert((life, path))).then(|| Marker {
                life,
                path: path.clone(),
                own_pid,
                time: Some(mapping.time).filter(|&time| time != 0),
                found: self.locate(path, mapping.pid),
                replaced: false,
            })
        });
        markers.collect()
    }

    /// Where a process's file is: in place, in its container, or moved beside the recording.
    fn locate(&self, path: &Path, pid: u32) -> Option<LogLocation> {
        let in_container = || {
            let target = Target::of(pid).filter(|target| !target.shares_our_root())?;
            let is_there = target.open(path).is_ok();
            is_there.then(|| LogLocation::InProcess(target, path.to_owned()))
        };
        let name = Path::new(path.file_name()?);
        let moved = self.roots.copies_of(name).chain([self.roots.beside.join(name), name.to_owned()]);
        LogLocation::first_of(self.roots.everywhere(path))
            .or_else(in_container)
            .or_else(|| LogLocation::first_of(moved))
    }

    /// Opens a log that only its name ties to a process. Anybody can make a file of that name in `/tmp`, and a recording
    /// does not say whose the process was. So as in perf, it must be root's or ours; or the recording's owner's.
    fn open_by_name(&self, found: &LogLocation, pid: u32) -> io::Result<File> {
        let file = found.open()?;
        if !matches!(found, LogLocation::At(path) if path.parent() == Some(Path::new("/tmp"))) {
            return Ok(file);
        }
        let trusted = [Some(0), Some(rustix::process::geteuid().as_raw()), self.owner];
        let owners = [found.path().symlink_metadata()?.uid(), file.metadata()?.uid()];
        let Some(stranger) = owners.into_iter().find(|&owner| !trusted.contains(&Some(owner))) else {
            return Ok(file);
        };
        // While the process runs, it can vouch for its own user.
        let vouched = Target::of(pid).and_then(|target| target.open_by_name(found.path()).ok());
        vouched
            .ok_or_else(|| io::Error::other(format!("it belongs to user {stranger}, and not to you or root")))
    }

    /// The process that a dump with no marker belongs to: one that has memory where the dump has code.
    fn owner_by_address(&self, (_, changes): &Dump, pid: Option<u32>) -> Option<AddressSpace> {
        let address = changes.iter().find_map(|change| match change.effect {
            Effect::Load { start, .. } => Some(start),
            _ => None,
        })?;
        let mappings = self.survey.mappings.iter().filter(|mapping| pid.is_none_or(|pid| pid == mapping.pid));
        let mapping = mappings.filter(|mapping| mapping.range.contains(&address)).max_by_key(|it| it.time)?;
        Some(self.survey.life_of(mapping))
    }

    fn add_given(&self, logs: &mut Logs, path: &Path, markers: &mut [Marker]) {
        if let Some(pid) = pid_in_name(path, "perf-", ".map") {
            // A pid that the recording lacks is from a container, whose process cannot be told from the others.
            let pids = if self.survey.lives(pid).next().is_some() { vec![pid] } else { self.survey.pids() };
            return self.add_perf_map(logs, path, open_regular(path), pid, &pids);
        }
        let dump = match DumpReader::whole(path, self.machine) {
            Ok(dump) => dump,
            Err(finding) => return logs.findings.push(finding.map(Problem::Given)),
        };
        let (pid, first_time) = (dump.0.pid().unwrap_or(0), dump.1.first().map_or(0, |change| change.time));
        let is_same_file = |marker: &Marker| {
            marker.found.as_ref().and_then(|found| found.path().canonicalize().ok())
                == path.canonicalize().ok()
        };
        let marker = (markers.iter_mut())
            .filter(|marker| {
                !marker.replaced && (marker.own_pid == pid || marker.path.file_name() == path.file_name())
            })
            .min_by_key(|marker| {
                (!is_same_file(marker), marker.found.is_some(), marker.time.unwrap_or(0).abs_diff(first_time))
            });
        if let Some(marker) = marker {
            marker.replaced = true;
            return self.add_dump(logs, dump, marker.life, marker.time, &marker.path);
        }
        let by_address =
            self.owner_by_address(&dump, Some(pid)).or_else(|| self.owner_by_address(&dump, None));
        match by_address.or(self.survey.lives(pid).next_back()) {
            Some(life) => self.add_dump(logs, dump, life, None, &unmarked_dump_path(life.0)),
            None => logs.findings.push(Finding::new(path, None, Problem::ForeignDump { pid })),
        }
    }

    fn add_marked(&self, logs: &mut Logs, markers: &[Marker]) {
        let machine = self.machine;
        let read = |marker: &Marker| marker.found.as_ref().map(|found| found.read_dump(machine));
        for (marker, dump) in markers.iter().zip(markers.par_iter().map(read).collect::<Vec<_>>()) {
            match dump {
                Some(Ok(dump)) => self.add_dump(logs, dump, marker.life, marker.time, &marker.path),
                Some(Err(finding)) => logs.findings.push(finding.map(Problem::Log)),
                // A conversion that needed nothing from the dump is complete without it.
                None if self.schema.attrs().iter().any(Attr::is_resolved) => {}
                None => logs.findings.push(Finding::new(
                    &marker.path,
                    None,
                    Problem::MissingDump { pid: marker.life.0 },
                )),
            }
        }
    }

    /// Perf maps, and dumps whose writers mapped no marker, are known by their names alone.
    fn add_unannounced(&self, logs: &mut Logs, markers: &[Marker]) {
        let marked: FxHashSet<_> = markers.iter().map(|marker| marker.own_pid).collect();
        let taken: FxHashSet<_> =
            logs.files.iter().filter_map(|(path, _)| Some(path.file_name()?.to_owned())).collect();
        let is_new = |path: &Path| path.file_name().is_some_and(|name| !taken.contains(name));
        for pid in self.survey.pids() {
            let dump = unmarked_dump_path(pid);
            let found = (!marked.contains(&pid) && is_new(&dump)).then(|| self.locate(&dump, pid)).flatten();
            let read = |found: LogLocation| {
                DumpReader::whole_in(found.path(), &self.open_by_name(&found, pid).ok()?, self.machine).ok()
            };
            if let Some(found) = found.and_then(read)
                && let Some(life) = self.owner_by_address(&found, Some(pid))
            {
                logs.findings.push(Finding::new(found.0.path(), None, Problem::UnmarkedDump { pid }));
                self.add_dump(logs, found, life, None, &dump);
            }

            let map = perf_map_path(pid);
            // With a stand-in for `/`, this machine's file of that name is another process's.
            let found = if self.roots.stand_ins.is_empty() {
                self.locate(&map, pid)
            } else {
                self.roots.copies_of(&map).find(|copy| copy.exists()).map(LogLocation::At)
            };
            let Some(found) = found.filter(|_| is_new(&map)) else { continue };
            let path = found.path();
            let file = match self.open_by_name(&found, pid) {
                Ok(file) => file,
                Err(cause) => {
                    logs.findings.push(Finding::new(path, None, Problem::RefusedLog(cause)));
                    continue;
                }
            };
            // A copy's time says nothing.
            let birth = self.owner_of_map(pid).map(|life| life.1).filter(|&birth| birth > 0 && path == map);
            let began = birth.zip(self.epoch_offset).map(|(birth, offset)| birth.wrapping_add(offset));
            if began.is_some_and(|time| file.metadata().is_ok_and(|it| is_older(&it, time))) {
                logs.findings.push(Finding::new(path, None, Problem::StalePerfMap { pid }));
            } else {
                self.add_perf_map(logs, path, Ok(file), pid, &[pid]);
            }
        }
    }

    /// A map has no times, and each program that gets the pid writes it anew. So it is the last one's that had a JIT.
    fn owner_of_map(&self, pid: u32) -> Option<AddressSpace> {
        let is_jit_memory = |it: &&SeenMapping| {
            it.pid == pid && it.executable && it.backing == Backing::Memory && !it.is_kernels
        };
        let last = self.survey.mappings.iter().filter(is_jit_memory).max_by_key(|mapping| mapping.time);
        last.map(|mapping| self.survey.life_of(mapping)).or(self.survey.lives(pid).next_back())
    }

    fn add_dump(
        &self,
        logs: &mut Logs,
        dump: Dump,
        life: AddressSpace,
        marker_time: Option<u64>,
        recorded_path: &Path,
    ) {
        let (reader, mut changes) = dump;
        let Some(header) = reader.header() else { return };
        let alignment = clock::align((&header, &mut changes), marker_time, self.schema, self.survey);
        logs.findings.extend(alignment.problem.map(|problem| {
            let flags_at =
                matches!(problem, ClockProblem::FlagMissing | ClockProblem::FlagWrong).then_some(32);
            Finding::new(reader.path(), flags_at, Problem::Clock(problem))
        }));
        logs.functions += changes.iter().filter(|change| change.effect.is_function()).count() as u64;
        logs.with_dump.extend((!changes.is_empty()).then_some(life.0));
        logs.files.push((recorded_path.to_owned(), reader.bytes()));
        logs.feeds.push((life, Feed::finished(Box::new(reader), changes, alignment.is_exact)));
    }

    fn add_perf_map(&self, logs: &mut Logs, path: &Path, file: io::Result<File>, own_pid: u32, pids: &[u32]) {
        let bytes = match file.and_then(|file| PerfMapReader::contents(&file)) {
            Ok(bytes) => bytes,
            Err(error) => {
                return logs.findings.push(Finding::new(
                    path,
                    None,
                    Problem::Log(jitperf_code::Problem::Unreadable(error)),
                ));
            }
        };
        let (mut reader, changes) = PerfMapReader::whole(path, &bytes, self.machine);
        logs.findings.extend(reader.take_findings().into_iter().map(|finding| finding.map(Problem::Log)));
        logs.functions +=
            if pids.iter().any(|pid| logs.with_dump.contains(pid)) { 0 } else { changes.len() as u64 };
        for life in pids.iter().filter_map(|&pid| self.owner_of_map(pid)) {
            let (empty, _) = PerfMapReader::whole(path, &Bytes::new(), self.machine);
            logs.feeds.push((life, Feed::finished(Box::new(empty), changes.clone(), true)));
        }
        logs.files.push((perf_map_path(own_pid), bytes));
    }
}
