//! The mapping records that the converter adds to a recording.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use jitperf_engine::{Backing, Mapping, Process};
use jitperf_perf_data::{FileIdentity, Mmap, Record, Schema};

/// Where and when a record is added.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Insertion {
    /// How many bytes of the batch come before the record.
    pub(crate) position: usize,
    pub(crate) time: u64,
}

/// A record that the input does not have.
pub(crate) struct AddedRecord {
    pub(crate) at: Insertion,
    pub(crate) record: Record,
}

impl AddedRecord {
    pub(crate) fn mapping(schema: &Schema, mmap: &Mmap<'_>, at: Insertion) -> Self {
        Self { at, record: schema.mmap(mmap, at.time) }
    }
}

/// Maps the image at `path` as code.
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
