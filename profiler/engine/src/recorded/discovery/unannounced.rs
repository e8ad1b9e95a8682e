//! Perf maps, and dumps whose writers mapped no marker. These are known by their names alone.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jitperf_code::DumpReader;
use rustc_hash::FxHashSet;

use super::location::LogLocation;
use super::marked::DumpMarker;
use super::{LogSearch, WholeDump};
use crate::Problem;
use crate::mapped_file::{is_older, perf_map_path, unmarked_dump_path};

impl LogSearch<'_> {
    pub(super) fn add_unannounced(&mut self, markers: &[DumpMarker]) {
        let marked_pids: FxHashSet<_> = markers.iter().map(|marker| marker.named_pid).collect();
        let added_names: FxHashSet<_> =
            self.found.files.iter().filter_map(|(path, _)| Some(path.file_name()?.to_owned())).collect();
        let is_new = |path: &Path| path.file_name().is_some_and(|name| !added_names.contains(name));
        let owner_of_recording = self.recording.path.metadata().ok().map(|metadata| metadata.uid());

        for pid in self.survey.pids() {
            if !marked_pids.contains(&pid) && is_new(&unmarked_dump_path(pid)) {
                self.add_unmarked_dump(pid, owner_of_recording);
            }
            if is_new(&perf_map_path(pid)) {
                self.add_own_perf_map(pid, owner_of_recording);
            }
        }
    }

    /// Nothing says that the process has such a dump, so a file that is unusable or fits no process is no fault.
    fn add_unmarked_dump(&mut self, pid: u32, owner_of_recording: Option<u32>) {
        let usual_path = unmarked_dump_path(pid);
        let Some(location) = LogLocation::find(&usual_path, pid, self.roots) else { return };
        let Ok(file) = location.open_if_trusted(pid, owner_of_recording) else { return };
        let Ok(dump) = DumpReader::whole_in(&location.path, &file, self.machine).map(WholeDump::from) else {
            return;
        };
        if let Some(owner) = self.owner_by_address(&dump, Some(pid)) {
            self.report(&location.path, Problem::UnmarkedDump { pid });
            self.add_dump(dump, owner, None, &usual_path);
        }
    }

    fn add_own_perf_map(&mut self, pid: u32, owner_of_recording: Option<u32>) {
        let usual_path = perf_map_path(pid);
        // With a stand-in for `/`, this machine's file of that name is another process's.
        let location = if self.roots.stand_ins.is_empty() {
            LogLocation::find(&usual_path, pid, self.roots)
        } else {
            LogLocation::first_existing(self.roots.copies_of(&usual_path))
        };
        let Some(location) = location else { return };
        // The time at which a copy was written says nothing.
        let is_original = location.path == usual_path;
        match location.open_if_trusted(pid, owner_of_recording) {
            Ok(file) if is_original && self.is_older_than_process(&file, pid) => {
                self.report(&location.path, Problem::StalePerfMap { pid });
            }
            Ok(file) => self.add_perf_map(&location.path, Ok(file), pid, &[pid]),
            Err(error) => self.report(&location.path, Problem::RefusedLog(error)),
        }
    }

    /// False if the recording does not say when the process began.
    fn is_older_than_process(&self, perf_map: &File, pid: u32) -> bool {
        let Some(owner) = self.owner_of_perf_map(pid) else { return false };
        let Some(epoch_offset) = self.recording.features.epoch_offset() else { return false };
        owner.start_time > 0 && is_older(perf_map, owner.start_time.wrapping_add(epoch_offset))
    }
}
