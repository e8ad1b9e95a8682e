//! JIT code: the dumps and perf maps that describe it, and which function was where and when.

mod clock;
mod discover;
mod dump;
mod index;
mod inherited;
mod lines;
mod perf_map;
mod placeholders;
mod rules;

use std::borrow::Cow;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

pub(crate) use discover::Search;
pub(crate) use dump::DumpFile;
pub(crate) use index::{MAX_CODE_SIZE, damage_finding};
use jitperf_cfi::{Cpu, Rules};
use jitperf_genelf::{Line, Target};
use jitperf_infer::Analysis;
pub(crate) use perf_map::PerfMap;
pub(crate) use rules::contradiction_finding;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Finding;
use crate::processes::Processes;
use crate::timeline::{Occupant, Timeline, intersect};

/// Some runtimes log a function only after it has begun to run. This is how much later it may be.
const LATE_LOAD_NANOSECONDS: u64 = 1_000_000_000;
/// Bounds the memory that cached unwind rules take, at about 300 bytes a row.
const CACHED_ROWS: usize = 200_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FunctionId {
    pub(crate) source: u32,
    pub(crate) index: u32,
}

/// A function at an address, from a load or a move on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Placement {
    pub(crate) start: u64,
    pub(crate) size: u32,
    /// The process that the record names, as its writer saw it.
    pid: u32,
    pub(crate) time: u64,
    pub(crate) function: FunctionId,
}

impl Occupant for Placement {
    fn range(&self) -> Range<u64> {
        self.start..self.start.saturating_add(self.size.into())
    }

    fn time(&self) -> u64 {
        self.time
    }
}

pub(crate) enum Format {
    Dump(DumpFile),
    PerfMap(PerfMap),
}

pub(crate) struct Source {
    /// Where a reader of the recording would look for it.
    pub(crate) recorded_path: PathBuf,
    pub(crate) format: Format,
}

struct ProcessCode {
    loads: Timeline<Placement>,
    perf_map: Timeline<Placement>,
    /// Whether the loads' times are on the recording's clock, and not just brought close to it.
    exact_times: bool,
}

/// The answer to [`JitCode::find`].
pub(crate) struct Hit<'a> {
    pub(crate) placement: &'a Placement,
    /// The addresses around the one asked for at which this function is visible whenever it is there.
    pub(crate) cell: Range<u64>,
}

#[derive(Default)]
struct RuleCache {
    rules: FxHashMap<FunctionId, Arc<Rules>>,
    rows: usize,
    /// Functions whose producer's rules are wrong, and at which code offset.
    contradictions: FxHashMap<FunctionId, u32>,
}

pub(crate) struct JitCode {
    pub(crate) sources: Vec<Source>,
    processes: Vec<ProcessCode>,
    /// The recording's machine, for functions whose source names none.
    machine: u16,
    cache: Mutex<RuleCache>,
}

impl JitCode {
    /// The function at an address. Narrows `period` to the times for which the answer is the same.
    ///
    /// `in_binary` says that the address is in a native binary, which only a load on time can override.
    pub(crate) fn find(
        &self,
        processes: &Processes,
        (process, address, time): (usize, u64, u64),
        in_binary: bool,
        period: &mut Range<u64>,
    ) -> Option<Hit<'_>> {
        let mut cell = 0..u64::MAX;
        let mut late = None;
        for (owner, until) in processes.lineage(process, time) {
            let code = &self.processes[owner];
            let found = code.loads.find(address, until);
            cell = intersect(cell, found.cell.clone());
            if owner == process {
                *period = intersect(period.clone(), found.period());
            }
            if let Some(placement) = found.current {
                return Some(Hit { placement, cell });
            }
            let Some(next) = found.next.filter(|_| late.is_none() && !in_binary) else { continue };
            if !code.exact_times {
                late = Some(next);
            } else if owner == process {
                let from = next.time.saturating_sub(LATE_LOAD_NANOSECONDS);
                *period = intersect(period.clone(), if time >= from { from..u64::MAX } else { 0..from });
                late = Some(next).filter(|_| time >= from);
            }
        }
        if late.is_some() || in_binary {
            return late.map(|placement| Hit { placement, cell });
        }
        processes.lineage(process, time).find_map(|(owner, _)| {
            let found = self.processes[owner].perf_map.find(address, 0);
            cell = intersect(cell.clone(), found.cell);
            Some(Hit { placement: found.current?, cell: cell.clone() })
        })
    }

    fn format(&self, function: FunctionId) -> &Format {
        &self.sources[function.source as usize].format
    }

    fn dump(&self, function: FunctionId) -> Option<&DumpFile> {
        match self.format(function) {
            Format::Dump(dump) => Some(dump),
            Format::PerfMap(_) => None,
        }
    }

    /// A perf map beside a dump repeats it, and is not counted.
    pub(crate) fn function_count(&self) -> u64 {
        let with_dump = self.processes.iter().filter(|code| !code.loads.occupants().is_empty());
        let repeats: FxHashSet<_> =
            with_dump.filter_map(|code| Some(code.perf_map.occupants().first()?.function.source)).collect();
        let counts = (0..).zip(&self.sources).map(|(index, source)| match &source.format {
            Format::Dump(dump) => dump.function_count(),
            Format::PerfMap(_) if repeats.contains(&index) => 0,
            Format::PerfMap(map) => map.function_count(),
        });
        counts.map(u64::from).sum()
    }

    pub(crate) fn name(&self, function: FunctionId) -> Cow<'_, str> {
        match self.format(function) {
            Format::Dump(dump) => dump.name(function.index),
            Format::PerfMap(map) => map.name(function.index),
        }
    }

    /// A perf map holds no code, so its functions are all zeros.
    pub(crate) fn code(&self, placement: &Placement) -> Cow<'_, [u8]> {
        let logged = self.dump(placement.function).and_then(|dump| dump.load(placement.function.index));
        logged.map_or_else(|| vec![0; placement.size as usize].into(), |load| load.code.into())
    }

    fn analyse(&self, function: FunctionId) -> Option<Analysis> {
        match self.format(function) {
            Format::Dump(dump) => dump.analyse(function.index),
            Format::PerfMap(map) => {
                let cpu = Cpu::from_elf_machine(self.machine.into())?;
                Some(jitperf_infer::analyse(cpu, map.known_code(cpu, function.index)?, 0, None))
            }
        }
    }

    pub(crate) fn lines(&self, function: FunctionId) -> Vec<Line<'_>> {
        self.dump(function).map_or_else(Vec::new, |dump| dump.lines(function.index))
    }

    pub(crate) fn target(&self, function: FunctionId) -> Target {
        self.dump(function).map_or(Target::new(self.machine, false), DumpFile::target)
    }

    pub(crate) fn machine(&self, function: FunctionId) -> u16 {
        self.dump(function).map_or(self.machine, |dump| dump.machine)
    }

    /// The producer's rules, completed with those derived from the code.
    pub(crate) fn rules(&self, function: FunctionId) -> Arc<Rules> {
        let lock = || self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(rules) = lock().rules.get(&function) {
            return Arc::clone(rules);
        }
        let Some(analysis) = self.analyse(function) else {
            return Arc::default();
        };
        let mut cache = lock();
        cache.contradictions.extend(analysis.contradiction.map(|offset| (function, offset)));
        cache.rows += analysis.rules.rows().len() + 1;
        if cache.rows > CACHED_ROWS {
            cache.rules.clear();
            cache.rows = 0;
        }
        Arc::clone(cache.rules.entry(function).or_insert_with(|| Arc::new(analysis.rules)))
    }

    /// One finding for each dump in which [`JitCode::rules`] has met wrong rules.
    pub(crate) fn contradictions(&self) -> Vec<Finding> {
        let cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        let mut all: Vec<_> =
            cache.contradictions.iter().map(|(&function, &offset)| (function, offset)).collect();
        all.sort_unstable();
        let by_source = all.chunk_by(|a, b| a.0.source == b.0.source);
        by_source
            .filter_map(|wrong| {
                Some(contradiction_finding(self.dump(wrong[0].0)?, wrong[0].0.index, wrong[0].1, wrong.len()))
            })
            .collect()
    }
}
