//! Finds the dumps and perf maps of a recording's processes.

use std::fs;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use super::inherited::StrayMove;
use super::{DumpFile, Format, JitCode, PerfMap, Placement, ProcessCode, Source, clock};
use crate::contents::Contents;
use crate::error::InFile;
use crate::mapped_file::{Backing, pid_in_name};
use crate::perf_data::{Attr, Events};
use crate::processes::Processes;
use crate::roots::Roots;
use crate::timeline::Timeline;
use crate::{Finding, parallel};

const LEAVE_IT: &str = "convert after the program has exited normally, or log through jitperf's agent";

/// A dump that a process has announced.
struct Marker {
    process: usize,
    path: PathBuf,
    /// The pid in its name. It is not the recording's if the process had a pid namespace.
    own_pid: u32,
    time: Option<u64>,
    found: Option<PathBuf>,
    /// Whether a dump that the user named stands in for it.
    replaced: bool,
}

/// What to look for, and where.
pub(crate) struct Search<'a> {
    pub(crate) processes: &'a Processes,
    pub(crate) events: &'a Events,
    pub(crate) roots: &'a Roots,
    pub(crate) machine: u16,
    /// Files that the user named.
    pub(crate) given: &'a [PathBuf],
    /// Use those alone.
    pub(crate) only_given: bool,
}

#[derive(Clone, Default)]
struct Gathered {
    loads: Vec<Placement>,
    perf_map: Vec<Placement>,
    inexact_times: bool,
}

struct Discovery<'a> {
    search: &'a Search<'a>,
    sources: Vec<Source>,
    code: Vec<Gathered>,
    /// Each dump's stray moves, with its process and its path.
    stray_moves: Vec<(usize, Vec<StrayMove>, PathBuf)>,
    findings: &'a mut Vec<Finding>,
}

impl JitCode {
    pub(crate) fn discover(search: &Search<'_>, findings: &mut Vec<Finding>) -> Self {
        let code = vec![Gathered::default(); search.processes.all.len()];
        let mut discovery =
            Discovery { search, sources: Vec::new(), code, stray_moves: Vec::new(), findings };
        let mut markers = search.markers();
        for path in search.given {
            discovery.add_given(path, &mut markers);
        }
        if !search.only_given {
            markers.retain(|marker| !marker.replaced);
            discovery.add_marked(&markers);
            discovery.add_unannounced(&markers);
        }
        let processes = discovery.code.into_iter().map(|code| ProcessCode {
            loads: Timeline::new(code.loads),
            perf_map: Timeline::new(code.perf_map),
            exact_times: !code.inexact_times,
        });
        let mut code = Self {
            sources: discovery.sources,
            processes: processes.collect(),
            machine: search.machine,
            cache: Default::default(),
        };
        (0..code.processes.len()).for_each(|process| code.drop_placeholders(process));
        for (process, moves, dump) in discovery.stray_moves {
            findings.extend(code.apply_stray_moves(search.processes, process, &moves, dump));
        }
        code
    }
}

impl Search<'_> {
    fn markers(&self) -> Vec<Marker> {
        let mut seen = FxHashSet::default();
        let markers = self.processes.mappings().filter_map(|(process, mapping)| {
            let (file, pid) = (&self.processes.files[mapping.file], self.processes.all[process].pid);
            let Backing::Marker(own_pid) = file.backing else { return None };
            // A program that only reads a dump maps it too, but not to execute.
            ((mapping.executable || own_pid == pid) && seen.insert((process, &file.path))).then(|| Marker {
                process,
                path: file.path.clone(),
                own_pid,
                time: Some(mapping.time).filter(|&time| time != 0),
                found: self.locate(&file.path, pid),
                replaced: false,
            })
        });
        markers.collect()
    }

    /// Where a process's file is: in place, in its container, or moved beside the recording.
    fn locate(&self, path: &Path, pid: u32) -> Option<PathBuf> {
        let in_container = Path::new(&format!("/proc/{pid}/root")).join(crate::roots::relative(path));
        let name = Path::new(path.file_name()?);
        let moved = self.roots.copies_of(name).chain([self.roots.beside.join(name), name.to_owned()]);
        self.roots.everywhere(path).chain([in_container]).chain(moved).find(|candidate| candidate.exists())
    }

    /// The process that a dump with no marker belongs to: one that has memory where the dump has code.
    fn owner_by_address(
        &self,
        dump: &DumpFile,
        mut candidates: impl Iterator<Item = usize>,
    ) -> Option<usize> {
        let address = dump.placements.first()?.start;
        candidates.find(|&process| self.processes.mapping_at(process, address, u64::MAX).is_some())
    }
}

impl Discovery<'_> {
    fn add_given(&mut self, path: &Path, markers: &mut [Marker]) {
        let processes = self.search.processes;
        if let Some(pid) = pid_in_name(path, "perf-", ".map") {
            // A pid that the recording lacks is from a container, whose process cannot be told from the others.
            let owners = Some(processes.with_pid(pid).to_vec()).filter(|owners| !owners.is_empty());
            return self.add_perf_map(
                path,
                pid,
                &owners.unwrap_or_else(|| (0..processes.all.len()).collect()),
            );
        }
        let dump = match DumpFile::open(path) {
            Ok(dump) => dump,
            Err(error) => {
                return self.findings.push(error.into_fault("give --dump a jitdump or a perf-PID.map"));
            }
        };
        let first_time = dump.placements.first().map_or(0, |placement| placement.time);
        let is_same_file = |marker: &Marker| {
            marker.found.as_ref().and_then(|found| found.canonicalize().ok()) == path.canonicalize().ok()
        };
        let marker = (markers.iter_mut())
            .filter(|marker| {
                !marker.replaced
                    && (marker.own_pid == dump.header.pid || marker.path.file_name() == path.file_name())
            })
            .min_by_key(|marker| {
                (!is_same_file(marker), marker.found.is_some(), marker.time.unwrap_or(0).abs_diff(first_time))
            });
        if let Some(marker) = marker {
            marker.replaced = true;
            return self.add_dump(dump, marker.process, marker.time, &marker.path);
        }
        let same_pid = processes.with_pid(dump.header.pid);
        let candidates = same_pid.iter().rev().copied().chain(0..processes.all.len());
        match self.search.owner_by_address(&dump, candidates).or(same_pid.last().copied()) {
            Some(process) => self.add_unmarked_dump(dump, process),
            None => {
                let cause = format!(
                    "no recorded process has its pid, {}, or memory at its addresses",
                    dump.header.pid
                );
                self.findings.push(Finding::fault(path, cause, "give --dump a dump from the recorded run"));
            }
        }
    }

    fn add_marked(&mut self, markers: &[Marker]) {
        let dumps = parallel::map(markers, |marker| marker.found.as_deref().map(DumpFile::open));
        for (marker, dump) in markers.iter().zip(dumps) {
            match dump {
                Some(Ok(dump)) => self.add_dump(dump, marker.process, marker.time, &marker.path),
                Some(Err(error)) => self.findings.push(error.into_fault(LEAVE_IT)),
                // A conversion that needed nothing from the dump is complete without it.
                None if self.search.events.attrs().iter().any(Attr::is_resolved) => {}
                None => {
                    let pid = self.search.processes.all[marker.process].pid;
                    let cause = format!("the dump of process {pid} is missing");
                    let remedy = "if it has moved, name it with --dump, or its container's root with --symfs";
                    self.findings.push(Finding::fault(&marker.path, cause, remedy));
                }
            }
        }
    }

    /// Perf maps, and dumps whose writers mapped no marker, are known by their names alone.
    fn add_unannounced(&mut self, markers: &[Marker]) {
        let Search { processes, roots, .. } = self.search;
        let marked: FxHashSet<_> = markers.iter().map(|marker| marker.own_pid).collect();
        let taken: FxHashSet<_> = self
            .sources
            .iter()
            .filter_map(|source| Some(source.recorded_path.file_name()?.to_owned()))
            .collect();
        let is_new = |path: &Path| path.file_name().is_some_and(|name| !taken.contains(name));
        let mut seen = FxHashSet::default();
        for pid in processes.all.iter().map(|process| process.pid).filter(|&pid| seen.insert(pid)) {
            let owners = processes.with_pid(pid);
            let map = perf_map_path(pid);
            // With a stand-in for `/`, this machine's file of that name is another process's.
            let found = if roots.stand_ins.is_empty() {
                self.search.locate(&map, pid)
            } else {
                roots.copies_of(&map).find(|copy| copy.exists())
            };
            if let Some(path) = found.filter(|_| is_new(&map)) {
                self.add_perf_map(&path, pid, owners);
            }

            let dump = unmarked_dump_path(pid);
            let found =
                (!marked.contains(&pid) && is_new(&dump)).then(|| self.search.locate(&dump, pid)).flatten();
            if let Some(mut dump) = found.and_then(|path| DumpFile::open(&path).ok())
                && let Some(process) = self.search.owner_by_address(&dump, owners.iter().rev().copied())
            {
                let cause = format!(
                    "the recording has no marker for this dump, which was matched to process {pid} by its name"
                );
                let remedy = "have its writer map the dump with PROT_READ | PROT_EXEC, and keep it mapped";
                dump.findings.push(Finding::fault(&dump.path, cause, remedy));
                self.add_unmarked_dump(dump, process);
            }
        }
    }

    fn add_unmarked_dump(&mut self, dump: DumpFile, process: usize) {
        self.add_dump(dump, process, None, &unmarked_dump_path(self.search.processes.all[process].pid));
    }

    fn add_dump(
        &mut self,
        mut dump: DumpFile,
        process: usize,
        marker_time: Option<u64>,
        recorded_path: &Path,
    ) {
        let Search { processes, events, machine, .. } = *self.search;
        self.code[process].inexact_times |= !clock::align(&mut dump, marker_time, events, processes);
        if dump.machine == 0 {
            dump.machine = machine;
        }
        self.code[process].loads.reserve(dump.placements.len());
        for mut placement in std::mem::take(&mut dump.placements) {
            placement.function.source = self.sources.len() as u32;
            // A forked child may go on writing to its parent's dump.
            let child = (placement.pid != dump.header.pid)
                .then(|| processes.at(placement.pid, placement.time))
                .flatten();
            let child =
                child.filter(|&child| processes.lineage(child, 0).any(|(ancestor, _)| ancestor == process));
            self.code[child.unwrap_or(process)].loads.push(placement);
        }
        if !dump.stray_moves.is_empty() {
            self.stray_moves.push((process, std::mem::take(&mut dump.stray_moves), dump.path.clone()));
        }
        self.findings.append(&mut dump.findings);
        self.sources.push(Source { recorded_path: recorded_path.to_owned(), format: Format::Dump(dump) });
    }

    fn add_perf_map(&mut self, path: &Path, pid: u32, owners: &[usize]) {
        let mut map = match Contents::open(path).and_then(|_| fs::read(path)).in_file(path) {
            Ok(bytes) => PerfMap::parse(path, bytes),
            Err(error) => return self.findings.push(error.into_fault("make the perf map readable")),
        };
        let mut placements = std::mem::take(&mut map.placements);
        placements.iter_mut().for_each(|placement| placement.function.source = self.sources.len() as u32);
        owners.iter().for_each(|&owner| self.code[owner].perf_map.extend(&placements));
        self.findings.append(&mut map.findings);
        self.sources.push(Source { recorded_path: perf_map_path(pid), format: Format::PerfMap(map) });
    }
}

fn perf_map_path(pid: u32) -> PathBuf {
    format!("/tmp/perf-{pid}.map").into()
}

fn unmarked_dump_path(pid: u32) -> PathBuf {
    format!("/tmp/jit-{pid}.dump").into()
}
