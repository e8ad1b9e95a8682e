//! The recorded processes, and what each had mapped when.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::mapped_file::{MappedFile, MappedFiles};
use crate::perf_data::side_band::{SideBand, TimeConversion};
use crate::perf_data::{Recording, kind};
use crate::text::printable_bytes;
use crate::timeline::{Occupant, Timeline};

/// The pid that perf gives the kernel's mappings.
const KERNEL_PID: u32 = u32::MAX;

pub(crate) struct Mapping {
    /// Unique in the recording.
    pub(crate) serial: u32,
    pub(crate) range: Range<u64>,
    pub(crate) time: u64,
    pub(crate) file_offset: u64,
    pub(crate) executable: bool,
    /// An index into [`Processes::files`].
    pub(crate) file: usize,
}

impl Occupant for Mapping {
    fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    fn time(&self) -> u64 {
        self.time
    }
}

/// One address space. A pid has a new one after `exec`, and when it is reused.
pub(crate) struct Process {
    pub(crate) pid: u32,
    pub(crate) name: String,
    pub(crate) start: u64,
    /// The process that it is a fork of.
    parent: Option<usize>,
    pub(crate) mappings: Timeline<Mapping>,
}

#[derive(Default)]
pub(crate) struct Processes {
    pub(crate) all: Vec<Process>,
    by_pid: FxHashMap<u32, Vec<usize>>,
    pub(crate) thread_names: FxHashMap<u32, String>,
    pub(crate) files: Vec<MappedFile>,
    /// Where the kernel's `_text` was.
    pub(crate) kernel_text: Option<u64>,
    /// The time of the last record.
    pub(crate) end_time: u64,
    pub(crate) time_conversion: Option<TimeConversion>,
    pub(crate) lost: u64,
}

enum Change {
    Map { pid: u32, mapping: Mapping },
    Rename { pid: u32, tid: u32, name: String, is_exec: bool },
    Fork { pid: u32, parent_pid: u32, tid: u32, parent_tid: u32, inherits: bool },
}

impl Processes {
    pub(crate) fn read(recording: &Recording, progress: impl FnMut(f64)) -> Result<Self> {
        let mut processes = Self::default();
        let mut files = MappedFiles::default();
        let mut changes = Vec::new();
        recording.features.build_ids().for_each(|entry| files.learn_build_id(&entry));
        recording.for_each(progress, |record| {
            let time = recording.events.time_of(record).unwrap_or(0);
            if record.kind == kind::SAMPLE {
                processes.end_time = processes.end_time.max(time);
            }
            match SideBand::parse(record) {
                Some(SideBand::Mmap(mmap, _)) if mmap.pid == KERNEL_PID => {
                    let text = (mmap.path == b"[kernel.kallsyms]_text").then_some(mmap.file_offset);
                    processes.kernel_text = processes.kernel_text.or(text);
                }
                Some(SideBand::Mmap(mmap, identity)) => {
                    let mapping = Mapping {
                        serial: changes.len() as u32,
                        file: files.intern(mmap.path, &identity),
                        range: mmap.range,
                        time,
                        file_offset: mmap.file_offset,
                        executable: mmap.executable,
                    };
                    changes.push((time, Change::Map { pid: mmap.pid, mapping }));
                }
                Some(SideBand::Comm { pid, tid, name, is_exec }) => {
                    changes.push((
                        time,
                        Change::Rename { pid, tid, name: printable_bytes(name).into(), is_exec },
                    ));
                }
                Some(SideBand::Fork { pid, parent_pid, tid, parent_tid, inherits }) => {
                    changes.push((time, Change::Fork { pid, parent_pid, tid, parent_tid, inherits }));
                }
                Some(SideBand::Lost(count)) => processes.lost = processes.lost.saturating_add(count),
                Some(SideBand::BuildId(entry)) => files.learn_build_id(&entry),
                Some(SideBand::TimeConversion(conversion)) => processes.time_conversion = Some(conversion),
                None => {}
            }
            Ok(())
        })?;
        processes.files = files.finish();
        changes.sort_by_key(|&(time, _)| time);
        processes.end_time = processes.end_time.max(changes.last().map_or(0, |&(time, _)| time));
        processes.replay(changes);
        Ok(processes)
    }

    fn replay(&mut self, changes: Vec<(u64, Change)>) {
        let mut mappings: FxHashMap<usize, Vec<Mapping>> = FxHashMap::default();
        for (time, change) in changes {
            match change {
                Change::Map { pid, mapping } => mappings.entry(self.latest(pid)).or_default().push(mapping),
                Change::Rename { pid, tid, name, is_exec } => {
                    let process = if is_exec { self.begin(pid, time, None) } else { self.latest(pid) };
                    if pid == tid {
                        self.all[process].name.clone_from(&name);
                    }
                    self.thread_names.insert(tid, name);
                }
                Change::Fork { pid, parent_pid, tid, parent_tid, inherits } => {
                    let name = self.thread_names.get(&parent_tid).cloned().unwrap_or_default();
                    if pid != parent_pid && inherits {
                        let parent = self.latest(parent_pid);
                        let child = self.begin(pid, time, Some(parent));
                        self.all[child].name.clone_from(&name);
                    }
                    if inherits {
                        self.thread_names.insert(tid, name);
                    }
                }
            }
        }
        for (process, mappings) in mappings {
            self.all[process].mappings = Timeline::new(mappings);
        }
    }

    fn begin(&mut self, pid: u32, start: u64, parent: Option<usize>) -> usize {
        self.by_pid.entry(pid).or_default().push(self.all.len());
        self.all.push(Process {
            pid,
            name: String::new(),
            start,
            parent,
            mappings: Timeline::new(Vec::new()),
        });
        self.all.len() - 1
    }

    fn latest(&mut self, pid: u32) -> usize {
        self.with_pid(pid).last().copied().unwrap_or_else(|| self.begin(pid, 0, None))
    }

    /// Every address space that had this pid, oldest first.
    pub(crate) fn with_pid(&self, pid: u32) -> &[usize] {
        self.by_pid.get(&pid).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn at(&self, pid: u32, time: u64) -> Option<usize> {
        let candidates = self.with_pid(pid);
        let started = candidates.partition_point(|&process| self.all[process].start <= time);
        candidates.get(started.saturating_sub(1)).copied()
    }

    /// The process, then those that it inherits memory from, each with the last moment that counts.
    pub(crate) fn lineage(&self, process: usize, time: u64) -> impl Iterator<Item = (usize, u64)> {
        std::iter::successors(Some((process, time)), |&(child, _)| {
            Some((self.all[child].parent?, self.all[child].start))
        })
    }

    pub(crate) fn mapping_at(&self, process: usize, address: u64, time: u64) -> Option<&Mapping> {
        self.lineage(process, time)
            .find_map(|(owner, time)| self.all[owner].mappings.find(address, time).current)
    }

    /// Each mapping of each process, with the process's index.
    pub(crate) fn mappings(&self) -> impl Iterator<Item = (usize, &Mapping)> {
        let processes = self.all.iter().enumerate();
        processes.flat_map(|(index, process)| {
            process.mappings.occupants().iter().map(move |mapping| (index, mapping))
        })
    }
}
