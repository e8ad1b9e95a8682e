//! The first pass over a recording: what finding its dumps, and reading their clocks, has to know beforehand.

use std::ops::Range;
use std::path::PathBuf;

use jitperf_perf_data::{
    Event, FileIdentity, KERNEL_PID, KERNEL_TEXT, Order, Recording, TimeConversion, kind,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Backing;
use crate::mapped_file::{backing_of, path_of};

pub struct SeenMapping {
    pub(super) pid: u32,
    pub time: u64,
    pub range: Range<u64>,
    pub executable: bool,
    pub backing: Backing,
    /// Whether it is one that the kernel gives every process, such as `[vsyscall]`.
    pub(super) is_kernels: bool,
}

/// One address space: a pid, and the time from which it has been this one.
pub(super) type AddressSpace = (u32, u64);

#[derive(Default)]
pub struct Survey {
    pub(super) order: Order,
    pub mappings: Vec<SeenMapping>,
    /// The mappings of dumps, as indices into `mappings`.
    pub(super) markers: Vec<(usize, PathBuf)>,
    pub(super) images: FxHashSet<(PathBuf, FileIdentity)>,
    pub(super) build_ids: FxHashMap<PathBuf, Vec<u8>>,
    /// For each pid, when it was forked and when it called `exec`, in ascending order.
    births: FxHashMap<u32, Vec<u64>>,
    /// Where the kernel's `_text` was.
    pub kernel_text: Option<u64>,
    /// The time of the last record.
    pub(super) end_time: u64,
    pub(super) time_conversion: Option<TimeConversion>,
}

impl Survey {
    pub(super) fn of(recording: &Recording, progress: impl Fn(f64)) -> Self {
        let mut survey = Self::default();
        let build_ids = recording.features.build_ids();
        survey.build_ids.extend(build_ids.map(|entry| (path_of(entry.path).to_owned(), entry.id.to_vec())));
        let order = recording.scan(progress, |record| {
            survey.end_time = survey.end_time.max(record.time);
            if record.kind() != kind::SAMPLE {
                survey.note(recording.schema.event(record), record.time);
            }
        });
        survey.births.values_mut().for_each(|births| births.sort_unstable());
        // What a process has mapped before its first fork or `exec` shows that it was there before.
        for mapping in &survey.mappings {
            let births = survey.births.entry(mapping.pid).or_default();
            if births.first().is_none_or(|&first| first > mapping.time) {
                births.insert(0, 0);
            }
        }
        Self { order, ..survey }
    }

    fn note(&mut self, event: Event<'_>, time: u64) {
        match event {
            Event::Mmap(mmap) if mmap.pid == KERNEL_PID => {
                self.kernel_text =
                    self.kernel_text.or((mmap.path == KERNEL_TEXT).then_some(mmap.file_offset));
            }
            Event::Mmap(mmap) => {
                let path = path_of(mmap.path);
                let backing = backing_of(path);
                match backing {
                    Backing::Marker(_) => self.markers.push((self.mappings.len(), path.to_owned())),
                    Backing::Image => drop(self.images.insert((path.to_owned(), mmap.identity))),
                    _ => {}
                }
                let (pid, range, executable) = (mmap.pid, mmap.range, mmap.executable);
                self.mappings.push(SeenMapping {
                    pid,
                    time,
                    range,
                    executable,
                    backing,
                    is_kernels: mmap.path.starts_with(b"[v"),
                });
            }
            Event::Comm { pid, is_exec: true, .. } => self.births.entry(pid).or_default().push(time),
            Event::Fork { child, parent, inherits: true } if child.pid != parent.pid => {
                self.births.entry(child.pid).or_default().push(time);
            }
            Event::BuildId(entry) => {
                drop(self.build_ids.insert(path_of(entry.path).to_owned(), entry.id.to_vec()))
            }
            Event::TimeConversion(conversion) => self.time_conversion = Some(conversion),
            _ => {}
        }
    }

    /// In ascending order.
    pub(super) fn pids(&self) -> Vec<u32> {
        let mut pids: Vec<_> = self.births.keys().copied().collect();
        pids.sort_unstable();
        pids
    }

    /// Every address space that had this pid, oldest first.
    pub(super) fn lives(&self, pid: u32) -> impl DoubleEndedIterator<Item = AddressSpace> {
        self.births.get(&pid).into_iter().flatten().map(move |&birth| (pid, birth))
    }

    pub(super) fn life_of(&self, mapping: &SeenMapping) -> AddressSpace {
        self.lives(mapping.pid).rfind(|&(_, birth)| birth <= mapping.time).unwrap_or((mapping.pid, 0))
    }
}
