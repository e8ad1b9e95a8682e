//! The records that map images into the recorded processes.
//!
//! Each comes just before the first sample that needs it, and covers only what is visible then. That one
//! rule handles reuse, moves, forks, later `mprotect`s and dumps on another clock.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use super::images::Images;
use super::uses::Use;
use crate::mapped_file::Backing;
use crate::perf_data::side_band::{Mmap, false_exec_record, mmap_record};
use crate::processes::{Mapping, Process};
use crate::session::Session;

/// One mapping serves neighbours this close. Less than a page, so no other mapping can lie between them.
const LARGEST_GAP: u64 = 2048;

/// Each record with its time, in ascending order.
pub(super) fn records(session: &Session, uses: &[(Use, u64)], images: &Images) -> Vec<(u64, Vec<u8>)> {
    let events = &session.recording.events;
    let by_process = uses.chunk_by(|a, b| a.0.process == b.0.process);
    let mut records: Vec<_> = by_process.flat_map(|uses| inherited(session, uses[0].0.process)).collect();
    for Region { uses, contested } in regions(uses, images) {
        let process = &session.processes.all[uses[0].0.process];
        let (file, base) = images.base_of(&uses[0].0.placement);
        let image = &images.files[file];
        let mmap = |range, file_offset, executable| Mmap {
            pid: process.pid,
            range,
            file_offset,
            executable,
            path: image.path.as_os_str().as_bytes(),
        };

        let mut by_mapping: BTreeMap<_, (Range<u64>, u64)> = BTreeMap::new();
        for &(used, time) in uses {
            let (range, first) = by_mapping.entry(used.underneath).or_insert((used.start..used.end, time));
            (range.end, *first) = (range.end.max(used.end), time.min(*first));
        }
        for (range, first) in by_mapping.into_values() {
            let time = first.saturating_sub(1);
            if let Some((address, offsets)) = &image.tables {
                // libunwind caches rules by address, and perf clears that cache only at an `exec`.
                records.extend(
                    contested.then(|| {
                        (time, false_exec_record(events, process.pid, process.name.as_bytes(), time))
                    }),
                );
                let tables = mmap(*address..address + (offsets.end - offsets.start), offsets.start, false);
                records.extend((!offsets.is_empty()).then(|| (time, mmap_record(events, &tables, time))));
            }
            records.push((
                time,
                mmap_record(events, &mmap(range.clone(), range.start.wrapping_sub(base), true), time),
            ));
        }
    }
    records.sort_by_key(|&(time, _)| time);
    records
}

/// Hotspot loses a forked child's binaries when the fork comes soon after they were mapped, so their
/// mappings are repeated under the child's pid.
fn inherited(session: &Session, child: usize) -> Vec<(u64, Vec<u8>)> {
    let processes = &session.processes;
    let Process { pid, start, .. } = processes.all[child];
    let ancestors: Vec<_> = processes.lineage(child, start).skip(1).collect();
    let mappings = ancestors.into_iter().rev().flat_map(|(ancestor, until)| {
        processes.all[ancestor].mappings.occupants().iter().take_while(move |mapping| mapping.time <= until)
    });
    let record = |mapping: &Mapping| {
        let file = &processes.files[mapping.file];
        let Mapping { file_offset, executable, .. } = *mapping;
        let mmap = Mmap {
            pid,
            range: mapping.range.clone(),
            file_offset,
            executable,
            path: file.path.as_os_str().as_bytes(),
        };
        // Executable memory is repeated too, since it may lie over part of an earlier file mapping.
        let repeats = file.backing == Backing::File || (file.backing == Backing::Memory && executable);
        repeats.then(|| (start, mmap_record(&session.recording.events, &mmap, start)))
    };
    mappings.filter_map(record).collect()
}

/// Uses that one mapping can serve.
struct Region<'a> {
    uses: &'a [(Use, u64)],
    /// Whether other code is sampled at the same addresses at other times.
    contested: bool,
}

fn regions<'a>(uses: &'a [(Use, u64)], images: &'a Images) -> impl Iterator<Item = Region<'a>> {
    let same_process = |a: &Use, b: &Use| a.process == b.process;
    // Runs of uses that overlap one another.
    let mut clusters: Vec<Range<usize>> = Vec::new();
    let mut reach = 0;
    for (index, (used, _)) in uses.iter().enumerate() {
        match clusters.last_mut().filter(|last| same_process(&uses[last.start].0, used) && used.start < reach)
        {
            Some(last) => (last.end, reach) = (index + 1, reach.max(used.end)),
            None => {
                clusters.push(index..index + 1);
                reach = used.end;
            }
        }
    }

    let mut regions: Vec<(Range<usize>, bool)> = Vec::new();
    for cluster in clusters {
        let first = &uses[cluster.start].0;
        if uses[cluster.clone()].iter().any(|(used, _)| used.placement != first.placement) {
            regions.extend(cluster.map(|index| (index..index + 1, true)));
            continue;
        }
        let continues = |(last, contested): &&mut (Range<usize>, bool)| {
            let previous = &uses[last.end - 1].0;
            let near = first.start - previous.end <= LARGEST_GAP;
            !contested && near && images.base_of(&previous.placement) == images.base_of(&first.placement)
        };
        match regions
            .last_mut()
            .filter(|(last, _)| same_process(&uses[last.start].0, first))
            .filter(continues)
        {
            Some((last, _)) => last.end = cluster.end,
            None => regions.push((cluster, false)),
        }
    }
    regions.into_iter().map(|(range, contested)| Region { uses: &uses[range], contested })
}
