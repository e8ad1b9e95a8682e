//! Keeps the recording's mappings of one process up to date, without reading them for each sample.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jitperf_engine::mapped_file::pid_of_dump;
use jitperf_target::procfs::{self, MMPermissions, MemoryMap, OpenMappings};

use super::Records;
use crate::attach;

pub(super) struct KnownMappings {
    pid: u32,
    file: Option<OpenMappings>,
    /// By start, the executable mappings that the recording has.
    recorded: BTreeMap<u64, MemoryMap>,
    /// What [`amount_of_code`] said just before they were read.
    amount: Option<u32>,
    /// The time just before the first sample for which they have not been checked.
    unchecked_since: Option<u64>,
    /// Whether one of those samples lies in none of them.
    has_missed: bool,
}

impl KnownMappings {
    pub(super) fn new(pid: u32) -> Self {
        let file = OpenMappings::of(pid).ok();
        Self { pid, file, recorded: BTreeMap::new(), amount: None, unchecked_since: None, has_missed: false }
    }

    pub(super) fn inherit(&mut self, parent: &Self) {
        self.recorded.clone_from(&parent.recorded);
    }

    pub(super) fn note_sample(&mut self, time_before: u64, address: u64) {
        self.unchecked_since.get_or_insert(time_before);
        let nearest = self.recorded.range(..=address).next_back();
        self.has_missed |= nearest.is_none_or(|(_, map)| map.address.1 <= address);
    }

    /// Takes lines that the process has sent at `time`, since some of its mappings were about to end.
    pub(super) fn add_sent(&mut self, lines: &[u8], is_last_part: bool, time: u64, records: &mut Records) {
        let mut maps = procfs::parse_mappings(lines).unwrap_or_default();
        maps.retain(|map| procfs::path_of(map).is_none_or(|path| self.is_believable(map, path)));
        self.record(maps, self.unchecked_since.unwrap_or(time), records);
        self.amount = None;
        if is_last_part {
            self.unchecked_since = None;
        }
    }

    /// The process may be gone by now, and its files are then opened with our rights. So as root we believe it only
    /// about files that anybody may read, and about its dumps.
    fn is_believable(&self, map: &MemoryMap, path: &Path) -> bool {
        const READABLE_BY_ALL: u32 = 0o004;
        let is_recorded = self.recorded.get(&map.address.0) == Some(map);
        let is_private = || path.metadata().is_ok_and(|file| file.mode() & READABLE_BY_ALL == 0);
        is_recorded || !rustix::process::geteuid().is_root() || pid_of_dump(path).is_some() || !is_private()
    }

    /// Reads the mappings again, if there are new samples and the mappings may have changed.
    pub(super) fn update_for_samples(&mut self, records: &mut Records) {
        let Some(time) = self.unchecked_since.take() else { return };
        let amount = amount_of_code(self.pid);
        if self.has_missed || amount.is_none() || amount != self.amount {
            self.update(time, records);
            self.amount = amount;
        }
        self.has_missed = false;
    }

    pub(super) fn update(&mut self, time: u64, records: &mut Records) {
        let maps = self.file.as_mut().and_then(|file| file.read().ok()).unwrap_or_default();
        if !maps.is_empty() {
            self.recorded.retain(|&start, _| maps.binary_search_by_key(&start, |map| map.address.0).is_ok());
            self.record(maps, time, records);
        }
    }

    fn record(&mut self, maps: Vec<MemoryMap>, time: u64, records: &mut Records) {
        /// A process can send any number of lines, and has at most so many mappings under the usual limit.
        const MOST_RECORDED: usize = 1 << 16;
        for map in maps {
            let is_code = map.perms.contains(MMPermissions::EXECUTE) && map.address.0 < map.address.1;
            if is_code
                && self.recorded.get(&map.address.0) != Some(&map)
                && self.recorded.len() < MOST_RECORDED
            {
                records.add(|schema| schema.mmap(&attach::as_mmap(self.pid, &map), time));
                self.recorded.insert(map.address.0, map);
            }
        }
    }
}

/// A size that changes when a library or a dump's marker is mapped. It is far cheaper to read than the mappings are.
fn amount_of_code(pid: u32) -> Option<u32> {
    let status = procfs::status_text(pid)?;
    // gVisor has only the size of all mappings.
    ["VmLib", "VmSize"].into_iter().find_map(|name| procfs::numbers_in_status(&status, name).pop())
}
