//! The names that a runtime has for its threads. The kernel keeps only 15 bytes, if it is told at all.
//!
//! Each name becomes a record like the kernel's, so that every reader of the recording has it.

use jitdump_format::THREAD_NAME;
use jitperf_perf_data::{Event, Record, Schema, Task, kind};
use jitperf_sampler::WalkerMessage;

const KERNELS_LIMIT: usize = 15;

/// The kernel's kind of record for the same news, if `record` tells of a thread's name.
pub(crate) fn translate(record: &Record, schema: &Schema) -> Option<Record> {
    match record.kind() {
        jitperf_sampler::RECORD_KIND => {
            let WalkerMessage::ThreadName { pid, tid, time, name } = WalkerMessage::parse(&record.bytes)?
            else {
                return None;
            };
            Some(schema.comm(Task { pid, tid }, name.as_bytes(), time))
        }
        // A runtime without a walker tells of a name by mapping a memfd that is named after the thread.
        kind::MMAP2 => {
            let Event::Mmap(mmap) = schema.event(record) else { return None };
            let name = mmap.path.strip_prefix(b"/memfd:")?.strip_prefix(THREAD_NAME.as_bytes())?;
            let task = record.mapping_task()?;
            Some(schema.comm(task, name.strip_suffix(b" (deleted)")?, record.time))
        }
        _ => None,
    }
}

#[derive(Default)]
pub(crate) struct ThreadName {
    bytes: Vec<u8>,
    /// Whether the next name may be this one, cut short. A runtime may tell jitperf of a name before it tells the kernel.
    may_be_cut_next: bool,
}

impl ThreadName {
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Returns whether the name has changed. The kernel's cut copy of the present name does not change it.
    pub(crate) fn set(&mut self, name: &[u8]) -> bool {
        let is_cut = self.may_be_cut_next && name.len() == KERNELS_LIMIT && self.bytes.starts_with(name);
        self.may_be_cut_next = name.len() > KERNELS_LIMIT && self.bytes != name;
        let is_new = !is_cut && self.bytes != name;
        if is_new {
            self.bytes = name.to_vec();
        }
        is_new
    }

    /// The name with which a thread starts that this thread has made.
    pub(crate) fn inherited(&self) -> Self {
        Self { bytes: self.bytes.clone(), may_be_cut_next: false }
    }
}
