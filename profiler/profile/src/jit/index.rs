//! Reads through a dump once, and binds each load to its lines, its unwind tables and its moves.

use std::num::NonZeroU64;
use std::ops::Range;
use std::path::Path;

use jitdump_format::{Dump, Entry, ErrorKind, Load, Move, Record};
use rustc_hash::FxHashMap;

use super::inherited::StrayMove;
use super::{FunctionId, Placement};
use crate::error::Result;
use crate::summary::Tally;
use crate::{Error, Finding};

/// Larger functions are skipped.
pub(crate) const MAX_CODE_SIZE: usize = 256 << 20;
/// A dump with more loads and moves is refused.
const MAX_PLACEMENTS: usize = 50_000_000;
/// Further damage in one dump is only counted.
const MAX_DAMAGE_LISTED: usize = 20;

/// Where one function's records are in the file.
#[derive(Clone, Copy)]
pub(super) struct Logged {
    pub(super) load: u64,
    pub(super) debug: Option<NonZeroU64>,
    pub(super) unwind: Option<NonZeroU64>,
    /// The function that the unwind record came before. Its tables count their addresses from that one.
    pub(super) unwind_owner: u32,
}

#[derive(Default)]
pub(super) struct Index {
    pub(super) functions: Vec<Logged>,
    pub(super) placements: Vec<Placement>,
    pub(super) stray_moves: Vec<StrayMove>,
    pub(super) findings: Vec<Finding>,
}

/// The last unwind record. LLVM writes one for a whole batch of loads.
struct Tables {
    offset: u64,
    owner: u32,
    /// The code that has been given them. A load inside it is a new function at an old address.
    given: Range<u64>,
}

/// Finds the function that a move names. Most dumps have no moves, so this is filled on demand.
#[derive(Default)]
struct Movable {
    known: usize,
    by_address: FxHashMap<u64, u32>,
    by_code_index: FxHashMap<u64, u32>,
}

#[derive(Default)]
struct Indexer {
    index: Index,
    /// Debug records that wait for their loads, by code address; the newest is kept apart, to save hashing.
    lines: FxHashMap<u64, u64>,
    newest_lines: Option<(u64, u64)>,
    tables: Option<Tables>,
    movable: Movable,
    too_large: Tally,
    unknown: Tally,
    unlisted_damage: Tally,
}

impl Index {
    pub(super) fn of(dump: &Dump<'_>, path: &Path) -> Result<Self> {
        let mut indexer = Indexer::default();
        for entry in dump.records() {
            match entry {
                Ok(entry) if indexer.index.placements.len() >= MAX_PLACEMENTS => {
                    return Err(Error::at(
                        path,
                        entry.offset,
                        format!("more than {MAX_PLACEMENTS} loads and moves"),
                    ));
                }
                Ok(entry) => indexer.record(dump, &entry),
                Err(error) => indexer.damage(&error, path),
            }
        }
        Ok(indexer.finish(path))
    }
}

impl Indexer {
    fn record(&mut self, dump: &Dump<'_>, entry: &Entry<'_>) {
        match entry.record {
            Record::Load(load) if load.code.len() > MAX_CODE_SIZE => self.too_large.add(entry.offset),
            Record::Load(load) => self.load(entry, &load),
            // Code that stays where it is has not moved. The agent writes such records for stock perf.
            Record::Move(moved) if moved.old_code_addr == moved.new_code_addr => {}
            Record::Move(moved) => self.moved(dump, entry, &moved),
            Record::DebugInfo(info) => {
                self.lines.extend(self.newest_lines.replace((info.code_addr(), entry.offset)))
            }
            Record::UnwindingInfo(info) => {
                let owner = self.index.functions.len() as u32;
                self.tables = (!info.eh_frame.is_empty()).then_some(Tables {
                    offset: entry.offset,
                    owner,
                    given: 0..0,
                });
            }
            Record::Close => {}
            _ => self.unknown.add(entry.offset),
        }
    }

    fn load(&mut self, entry: &Entry<'_>, load: &Load<'_>) {
        let code = load.code_addr..load.code_addr.saturating_add(load.code.len() as u64);
        let newest = self.newest_lines.take_if(|&mut (address, _)| address == code.start || address == 0);
        let debug = newest.map(|(_, offset)| offset).or_else(|| self.lines.remove(&code.start));

        self.tables.take_if(|tables| code.start < tables.given.end && tables.given.start < code.end);
        if let Some(Tables { given, .. }) = &mut self.tables {
            *given = if given.is_empty() {
                code.clone()
            } else {
                given.start.min(code.start)..given.end.max(code.end)
            };
        }
        let (unwind, unwind_owner) =
            self.tables.as_ref().map_or((0, 0), |tables| (tables.offset, tables.owner));

        let function = FunctionId { source: 0, index: self.index.functions.len() as u32 };
        let (debug, unwind) = (debug.and_then(NonZeroU64::new), NonZeroU64::new(unwind));
        self.index.functions.push(Logged { load: entry.offset, debug, unwind, unwind_owner });
        let size = load.code.len() as u32;
        self.index.placements.push(Placement {
            start: code.start,
            size,
            pid: load.pid,
            time: entry.timestamp,
            function,
        });
    }

    fn moved(&mut self, dump: &Dump<'_>, entry: &Entry<'_>, moved: &Move) {
        let Index { functions, placements, stray_moves, .. } = &mut self.index;
        let movable = &mut self.movable;
        for (position, placement) in placements.iter().enumerate().skip(movable.known) {
            movable.by_address.insert(placement.start, position as u32);
            let record = dump.record_at(functions[placement.function.index as usize].load);
            if let Some(Record::Load(load)) = record.map(|entry| entry.record) {
                movable.by_code_index.insert(load.code_index, position as u32);
            }
        }
        movable.known = placements.len();

        // Some producers number every function 0, so the index counts only if the address agrees.
        let placement = |position: Option<&u32>| position.map(|&position| placements[position as usize]);
        let by_index = placement(movable.by_code_index.get(&moved.code_index));
        let by_address = placement(movable.by_address.get(&moved.old_code_addr));
        match by_index.filter(|old| old.start == moved.old_code_addr).or(by_address).or(by_index) {
            Some(old) => placements.push(Placement {
                start: moved.new_code_addr,
                pid: moved.pid,
                time: entry.timestamp,
                ..old
            }),
            None => stray_moves.push(StrayMove {
                offset: entry.offset,
                time: entry.timestamp,
                from: moved.old_code_addr,
                to: moved.new_code_addr,
            }),
        }
    }

    fn damage(&mut self, error: &jitdump_format::Error, path: &Path) {
        // The load that these tables were for may be among the lost bytes.
        self.tables = None;
        if self.index.findings.len() >= MAX_DAMAGE_LISTED {
            return self.unlisted_damage.add(error.offset);
        }
        self.index.findings.push(damage_finding(error, path));
    }

    fn finish(mut self, path: &Path) -> Index {
        self.bind_late_lines();
        let findings = [
            self.unlisted_damage
                .finding("more damaged place", |count| Finding::fault(path, count, "as above")),
            self.too_large.finding("function", |count| {
                let cause = format!("{count} over the limit of {} MiB of code, skipped", MAX_CODE_SIZE >> 20);
                Finding::fault(path, cause, "log each function by itself")
            }),
            self.unknown.finding("record", |count| {
                Finding::quirk(path, format!("{count} of unknown kinds, skipped"), "none is needed")
            }),
        ];
        self.index.findings.extend(findings.into_iter().flatten());
        self.index
    }

    /// Debug records that no later load took belong to the last earlier one at their address.
    fn bind_late_lines(&mut self) {
        self.lines.extend(self.newest_lines);
        for placement in self.index.placements.iter().rev() {
            if self.lines.is_empty() {
                break;
            }
            let function = &mut self.index.functions[placement.function.index as usize];
            function.debug = function.debug.or(self.lines.remove(&placement.start).and_then(NonZeroU64::new));
        }
    }
}

pub(crate) fn damage_finding(error: &jitdump_format::Error, path: &Path) -> Finding {
    let remedy = if error.kind == ErrorKind::Truncated {
        "let the program exit normally, or log through jitperf's agent, whose dump survives a kill"
    } else {
        "a buffered writer does this when its process forks; log through jitperf's agent, or use `jitperf record`"
    };
    let cause =
        format!("{}; {} bytes were skipped, and every whole record was used", error.kind, error.skipped);
    Finding::fault(path, cause, remedy).at(error.offset)
}
