//! Finds the dumps and the perf map of a core's process, and takes from each what was true when the core was made.
//!
//! The core does not hold those files. The process may have gone on after a debugger saved the core, and a later process
//! may have written a file of the same name. So a log counts only as far as the core's memory bears it out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jitperf_code::roots::Roots;
use jitperf_code::text::printable_path;
use jitperf_code::{Change, CodeLog, DumpReader, Effect, JitFunction, PerfMapReader};
use jitperf_engine::StillProcess;
use jitperf_engine::mapped_file::{path_of, perf_map_path, pid_of_dump, pid_of_perf_map};
use jitperf_profile::Finding;
use jitperf_target::contents;

use super::file::CoreFile;

/// Of each function, so many bytes are compared.
const COMPARED_BYTES: usize = 256;

pub(super) struct LogSearch<'a> {
    pub(super) core: &'a CoreFile,
    pub(super) roots: &'a Roots,
    /// The files that the user has named.
    pub(super) given: &'a [PathBuf],
    pub(super) process: &'a mut StillProcess,
    pub(super) warnings: &'a mut Vec<String>,
}

struct WholeDump {
    reader: DumpReader,
    changes: Vec<Change>,
}

/// By the number of a function, the addresses that it has been moved to.
type Destinations = BTreeMap<u64, Vec<u64>>;

fn destinations_of_moves(dumps: &[WholeDump]) -> Destinations {
    let mut destinations = Destinations::new();
    for change in dumps.iter().flat_map(|dump| &dump.changes) {
        if let Effect::Move(moved) = &change.effect {
            destinations.entry(moved.code_index).or_default().push(moved.to);
        }
    }
    destinations
}

impl LogSearch<'_> {
    pub(super) fn add_all(&mut self, pid: u32) {
        let paths = self.core.notes.files.iter().map(|file| path_of(&file.path));
        let announced: BTreeSet<_> = paths.filter(|path| pid_of_dump(path).is_some()).collect();
        let mut dumps = Vec::new();
        for path in announced {
            let is_given = self.given.iter().any(|given| given.file_name() == path.file_name());
            match self.find(path) {
                _ if is_given => {}
                Some(found) => dumps.extend(self.read_dump(&found)),
                None if self.given.is_empty() => self.warnings.push(format!(
                    "the dump {} is missing, so JIT frames have no names; if it has moved, give it with --dump",
                    printable_path(path)
                )),
                None => {}
            }
        }
        for given in self.given {
            if pid_of_perf_map(given).is_some() {
                self.add_perf_map(given);
            } else {
                dumps.extend(self.read_dump(given));
            }
        }
        // A forked child logs the moves of inherited code in a dump of its own.
        let destinations = destinations_of_moves(&dumps);
        for dump in dumps {
            self.add_dump(dump, &destinations);
        }
        if let Some(map) = self.find(&perf_map_path(pid)) {
            self.add_perf_map(&map);
        }
    }

    /// A log is often copied together with its core.
    fn find(&self, path: &Path) -> Option<PathBuf> {
        let beside = self.roots.beside.join(path.file_name()?);
        self.roots.copies_of(path).chain([beside, path.to_owned()]).find(|candidate| candidate.is_file())
    }

    fn read_dump(&mut self, path: &Path) -> Option<WholeDump> {
        match DumpReader::whole(path, self.core.layout.machine().elf_machine()) {
            Ok((reader, changes)) => Some(WholeDump { reader, changes }),
            Err(finding) => {
                self.warnings.push(Finding::from(finding).to_string());
                None
            }
        }
    }

    fn add_dump(&mut self, dump: WholeDump, destinations: &Destinations) {
        let WholeDump { reader, mut changes } = dump;
        let is_possible_load = |change: &Change| {
            let Effect::Load { start, function } = &change.effect else { return false };
            let moved_to = function.code_index().and_then(|index| destinations.get(&index));
            moved_to.into_iter().flatten().chain([start]).any(|&address| self.may_hold(address, function))
        };
        let certain_changes = match changes.iter().rposition(is_possible_load) {
            Some(last_load) => last_load + 1,
            None if changes.iter().any(|change| change.effect.is_function()) => {
                return self.warn_of_foreign(reader.path());
            }
            None => 0,
        };
        // It is not known when the core was made between this load and the next. A function that has been freed
        // does no harm by keeping its name, while one that has moved would lose it.
        let later = changes.split_off(certain_changes).into_iter();
        let before_next_load = later.take_while(|change| !change.effect.is_function());
        changes.extend(
            before_next_load.filter(|change| matches!(change.effect, Effect::Move(_) | Effect::Load { .. })),
        );
        self.process.add_complete_log(Box::new(reader), changes);
    }

    /// Whether the core has this function's code at `start`, or has left that memory out. A VM may have patched some bytes.
    fn may_hold(&self, start: u64, function: &JitFunction) -> bool {
        if function.is_bytecode() || self.core.segment_at(start).is_none() {
            return false;
        }
        let in_core = self.core.bytes_at(start);
        let logged = function.code();
        let compared = in_core.len().min(logged.len()).min(COMPARED_BYTES);
        let different = (0..compared).filter(|&index| in_core[index] != logged[index]).count();
        different <= compared / 4
    }

    fn add_perf_map(&mut self, path: &Path) {
        let bytes = match contents::open_regular(path).and_then(|file| PerfMapReader::contents(&file)) {
            Ok(bytes) => bytes,
            Err(error) => return self.warnings.push(format!("{}: {error}", printable_path(path))),
        };
        let (reader, changes) = PerfMapReader::whole(path, &bytes, self.core.layout.machine().elf_machine());
        // A map has no code to compare. But another process would have had its code at other addresses.
        let is_in_code = |change: &&Change| match change.effect {
            Effect::Name { start, .. } => {
                self.core.segment_at(start).is_some_and(|segment| segment.is_executable)
            }
            _ => false,
        };
        if 2 * changes.iter().filter(is_in_code).count() >= changes.len() {
            self.process.add_complete_log(Box::new(reader), changes);
        } else {
            self.warn_of_foreign(path);
        }
    }

    fn warn_of_foreign(&mut self, path: &Path) {
        self.warnings.push(format!(
            "{} is not used, since the core does not have its code; another process has written it",
            printable_path(path)
        ));
    }
}
