//! The records that map images into the recorded processes.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use jitperf_engine::{Backing, Mapping, Process};
use jitperf_perf_data::{FileIdentity, Mmap, Record, Schema};

use crate::images::Images;
use crate::viewer::{Insertion, Need};

/// One mapping serves neighbours this close. Less than a page, so no other mapping can lie between them.
const LARGEST_GAP: u64 = 2048;

pub(crate) type Addition = (Insertion, Record);

pub(crate) fn of_image(pid: u32, range: Range<u64>, file_offset: u64, path: &Path) -> Mmap<'_> {
    Mmap {
        pid,
        range,
        file_offset,
        executable: true,
        path: path.as_os_str().as_bytes(),
        identity: FileIdentity::Unknown,
    }
}

/// Repeats the part `range` of a recorded mapping.
pub(crate) fn repeated<'a>(pid: u32, mapping: &Mapping, range: Range<u64>, path: &'a Path) -> Mmap<'a> {
    let file_offset = mapping.file_offset.wrapping_add(range.start.wrapping_sub(mapping.range.start));
    Mmap {
        executable: mapping.executable,
        identity: mapping.file.identity.clone(),
        ..of_image(pid, range, file_offset, path)
    }
}

/// Hotspot loses a forked child's binaries when the fork comes soon after they were mapped, so their
/// mappings are repeated under the child's pid.
pub(crate) fn inherited(child: &Process) -> impl Iterator<Item = Mmap<'_>> {
    let files =
        child.mappings.overlapping(0..u64::MAX).filter(|(_, mapping)| mapping.file.backing == Backing::File);
    files.map(|(range, mapping)| repeated(child.pid, mapping, range.clone(), &mapping.file.recorded_path))
}

/// `needs` are in order of process, of the mapping underneath, and of address. perf's time is quadratic in the
/// number of mappings, so neighbours share one if `may_merge`: if nothing has been mapped between them.
pub(crate) fn for_needs(needs: &[Need], images: &Images, may_merge: bool, schema: &Schema) -> Vec<Addition> {
    let share_one = |a: &Need, b: &Need| {
        may_merge
            && a.may_come_early
            && b.may_come_early
            && (a.process, a.underneath) == (b.process, b.underneath)
            && b.range.start.wrapping_sub(a.range.end) <= LARGEST_GAP
            && images.base_of(&a.placement) == images.base_of(&b.placement)
    };
    let mut additions = Vec::new();
    for neighbours in needs.chunk_by(share_one) {
        let (first, last) = (&neighbours[0], &neighbours[neighbours.len() - 1]);
        let at = neighbours.iter().map(|need| need.at).min().unwrap_or(first.at);
        let ((file, base), pid) = (images.base_of(&first.placement), first.leader.pid);
        let (image, range) = (&images.files[file], first.range.start..last.range.end);
        let mut add = |record| additions.push((at, record));
        if let Some((address, offsets)) = &image.tables {
            // libunwind caches rules by address, and perf clears that cache only at an `exec`.
            if first.replaces {
                add(schema.false_exec(pid, first.leader.name().as_bytes(), at.time));
            }
            if !offsets.is_empty() {
                let tables = of_image(
                    pid,
                    *address..address + (offsets.end - offsets.start),
                    offsets.start,
                    &image.path,
                );
                add(schema.mmap(&Mmap { executable: false, ..tables }, at.time));
            }
        }
        add(schema.mmap(&of_image(pid, range.clone(), range.start.wrapping_sub(base), &image.path), at.time));
    }
    additions
}
