//! The first pass over a recording. It gathers what has to be known in order to find the dumps and to read their clocks.

use std::ops::Range;
use std::path::PathBuf;

use jitperf_perf_data::{
    BuildId, Event, FileIdentity, KERNEL_PID, KERNEL_TEXT, Mmap, Order, Recording, TimeConversion, kind,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Backing;
use crate::lifecycle::address_space_begun_by;
use crate::mapped_file::{backing_of, is_provided_by_kernel, path_of};

pub struct SeenMapping {
    pub(super) pid: u32,
    pub time: u64,
    pub range: Range<u64>,
    pub executable: bool,
    pub backing: Backing,
    pub(super) is_provided_by_kernel: bool,
}

/// A mapping of a dump.
pub(super) struct SeenMarker {
    /// An index into [`Survey::mappings`].
    pub(super) mapping: usize,
    pub(super) path: PathBuf,
}

/// What a pid stands for from one fork or `exec` to the next.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct AddressSpace {
    pub(super) pid: u32,
    /// 0 if the address space was there before the recording.
    pub(super) start_time: u64,
}

#[derive(Default)]
pub struct Survey {
    pub(super) order: Order,
    pub mappings: Vec<SeenMapping>,
    pub(super) markers: Vec<SeenMarker>,
    /// The mapped ELF files that jitperf has made.
    pub(super) images: FxHashSet<(PathBuf, FileIdentity)>,
    pub(super) build_ids: FxHashMap<PathBuf, Vec<u8>>,
    /// By pid, when each of its address spaces began, in ascending order.
    start_times: FxHashMap<u32, Vec<u64>>,
    /// Where the kernel's `_text` was.
    pub kernel_text: Option<u64>,
    /// The time of the last record.
    pub(super) end_time: u64,
    pub(super) time_conversion: Option<TimeConversion>,
}

impl Survey {
    pub(super) fn of(recording: &Recording, progress: impl Fn(f64)) -> Self {
        let mut survey = Self::default();
        for entry in recording.features.build_ids() {
            survey.note_build_id(&entry);
        }
        let order = recording.scan(progress, |record| {
            survey.end_time = survey.end_time.max(record.time);
            if record.kind() != kind::SAMPLE {
                survey.note(recording.schema.event(record), record.time);
            }
        });
        survey.order = order;

        for times in survey.start_times.values_mut() {
            times.sort_unstable();
        }
        // What a process has mapped before its first fork or `exec` shows that it was there before the recording.
        for mapping in &survey.mappings {
            let times = survey.start_times.entry(mapping.pid).or_default();
            if times.first().is_none_or(|&first| first > mapping.time) {
                times.insert(0, 0);
            }
        }
        survey
    }

    fn note(&mut self, event: Event<'_>, time: u64) {
        if let Some(pid) = address_space_begun_by(&event) {
            self.start_times.entry(pid).or_default().push(time);
        }
        match event {
            Event::Mmap(mmap) if mmap.pid != KERNEL_PID => self.note_mapping(mmap, time),
            Event::Mmap(mmap) if mmap.path == KERNEL_TEXT => {
                self.kernel_text.get_or_insert(mmap.file_offset);
            }
            Event::BuildId(entry) => self.note_build_id(&entry),
            Event::TimeConversion(conversion) => self.time_conversion = Some(conversion),
            _ => {}
        }
    }

    fn note_build_id(&mut self, entry: &BuildId<'_>) {
        self.build_ids.insert(path_of(entry.path).to_owned(), entry.id.to_vec());
    }

    fn note_mapping(&mut self, mmap: Mmap<'_>, time: u64) {
        let path = path_of(mmap.path);
        let backing = backing_of(path);
        if let Backing::Marker(_) = backing {
            self.markers.push(SeenMarker { mapping: self.mappings.len(), path: path.to_owned() });
        } else if backing == Backing::Image {
            self.images.insert((path.to_owned(), mmap.identity.clone()));
        }
        self.mappings.push(SeenMapping {
            pid: mmap.pid,
            time,
            executable: mmap.executable,
            backing,
            is_provided_by_kernel: is_provided_by_kernel(&mmap),
            range: mmap.range,
        });
    }

    /// All pids, in ascending order.
    pub(super) fn pids(&self) -> Vec<u32> {
        let mut pids: Vec<_> = self.start_times.keys().copied().collect();
        pids.sort_unstable();
        pids
    }

    /// `None` if the recording does not have this pid.
    pub(super) fn last_address_space(&self, pid: u32) -> Option<AddressSpace> {
        let &start_time = self.start_times.get(&pid)?.last()?;
        Some(AddressSpace { pid, start_time })
    }

    pub(super) fn address_space_of(&self, mapping: &SeenMapping) -> AddressSpace {
        let times = self.start_times.get(&mapping.pid).into_iter().flatten();
        let start_time = times.copied().rfind(|&start| start <= mapping.time).unwrap_or(0);
        AddressSpace { pid: mapping.pid, start_time }
    }

    /// The address space that has made the last of the mappings for which `is_wanted` holds.
    pub(super) fn last_to_map(&self, is_wanted: impl Fn(&SeenMapping) -> bool) -> Option<AddressSpace> {
        let wanted = self.mappings.iter().filter(|mapping| is_wanted(mapping));
        wanted.max_by_key(|mapping| mapping.time).map(|mapping| self.address_space_of(mapping))
    }
}
