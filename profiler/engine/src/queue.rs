//! A record on its way through the engine.

use std::cmp::Ordering;
use std::rc::Rc;

use jitperf_perf_data::{Event, Mmap, Record};
use jitperf_target::Target;

use crate::{MappedFile, Mapping};

pub(crate) struct Queued {
    /// Counts the records as they arrive. It orders those that have the same time.
    pub(crate) serial: u64,
    pub(crate) record: Record,
    /// `None` unless the record is of a process's mapping.
    pub(crate) mapped: Option<Box<QueuedMapping>>,
}

/// What was found behind a mapping when its record arrived.
pub(crate) struct QueuedMapping {
    pub(crate) file: Rc<MappedFile>,
    pub(crate) target: Option<Target>,
}

impl Queued {
    pub(crate) fn target(&self) -> Option<&Target> {
        self.mapped.as_ref()?.target.as_ref()
    }

    /// The mapping that the record tells of. `event` is the parsed record.
    pub(crate) fn mapping(&self, event: &Event<'_>) -> Option<Mapping> {
        let Event::Mmap(Mmap { range, file_offset, executable, .. }) = event else { return None };
        Some(Mapping {
            serial: self.serial,
            range: range.clone(),
            file_offset: *file_offset,
            executable: *executable,
            file: Rc::clone(&self.mapped.as_ref()?.file),
        })
    }
}

/// The earliest record is the greatest, since a heap gives its greatest element first.
impl Ord for Queued {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.record.time, other.serial).cmp(&(self.record.time, self.serial))
    }
}

impl PartialOrd for Queued {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Queued {
    fn eq(&self, other: &Self) -> bool {
        self.serial == other.serial
    }
}

impl Eq for Queued {}
