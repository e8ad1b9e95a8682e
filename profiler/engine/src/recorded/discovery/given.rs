//! The dumps and perf maps that the user has named.

use std::path::{Path, PathBuf};

use jitperf_code::{CodeLog, DumpReader};
use jitperf_target::contents::open_regular;

use super::marked::DumpMarker;
use super::{LogSearch, WholeDump};
use crate::Problem;
use crate::mapped_file::{pid_of_perf_map, unmarked_dump_path};

impl LogSearch<'_> {
    /// Removes from `markers` those for whose dumps a given dump stands in.
    pub(super) fn add_given(&mut self, paths: &[PathBuf], markers: &mut Vec<DumpMarker>) {
        for path in paths {
            if let Some(pid) = pid_of_perf_map(path) {
                self.add_given_perf_map(path, pid);
                continue;
            }
            match DumpReader::whole(path, self.machine) {
                Ok(dump) => self.add_given_dump(path, dump.into(), markers),
                Err(finding) => self.found.findings.push(finding.map(Problem::Given)),
            }
        }
    }

    fn add_given_perf_map(&mut self, path: &Path, named_pid: u32) {
        // A pid that the recording lacks is from a container, whose process cannot be told from the others.
        let is_recorded = self.survey.last_address_space(named_pid).is_some();
        let pids = if is_recorded { vec![named_pid] } else { self.survey.pids() };
        self.add_perf_map(path, open_regular(path), named_pid, &pids);
    }

    fn add_given_dump(&mut self, path: &Path, dump: WholeDump, markers: &mut Vec<DumpMarker>) {
        let pid = dump.reader.pid().unwrap_or(0);
        let first_time = dump.changes.first().map_or(0, |change| change.time);
        if let Some(index) = best_marker(markers, path, pid, first_time) {
            let marker = markers.remove(index);
            self.add_dump(dump, marker.owner, marker.time, &marker.path);
            return;
        }
        let owner = self
            .owner_by_address(&dump, Some(pid))
            .or_else(|| self.owner_by_address(&dump, None))
            .or_else(|| self.survey.last_address_space(pid));
        match owner {
            Some(owner) => self.add_dump(dump, owner, None, &unmarked_dump_path(owner.pid)),
            None => self.report(path, Problem::ForeignDump { pid }),
        }
    }
}

/// The index of the marker that a given dump most likely belongs to. It must have the dump's pid or its file name.
///
/// A marker that leads to the very same file comes first. Then comes a marker whose own dump is missing, and then the
/// marker that is closest in time to the dump's first record.
fn best_marker(markers: &[DumpMarker], path: &Path, pid: u32, first_time: u64) -> Option<usize> {
    let given_file = path.canonicalize().ok();
    let rank = |marker: &DumpMarker| {
        let marked_file = marker.location.as_ref().and_then(|location| location.path.canonicalize().ok());
        let is_other_file = marked_file != given_file;
        let has_own_dump = marker.location.is_some();
        (is_other_file, has_own_dump, marker.time.unwrap_or(0).abs_diff(first_time))
    };
    let may_belong =
        |marker: &DumpMarker| marker.named_pid == pid || marker.path.file_name() == path.file_name();
    (0..markers.len()).filter(|&index| may_belong(&markers[index])).min_by_key(|&index| rank(&markers[index]))
}
