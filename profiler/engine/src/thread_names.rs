//! The names that a runtime has for its threads. The kernel keeps only 15 bytes, if it is told at all.
//!
//! Each becomes a record like the kernel's, so that every reader of the recording has it.

use jitdump_format::THREAD_NAME;
use jitperf_perf_data::{Event, Record, Schema, Task, kind};
use jitperf_sampler::WalkerMessage;

const KERNELS_LIMIT: usize = 15;

/// The record that `record` stands for, if it tells of a name.
pub(crate) fn translate(record: &Record, schema: &Schema) -> Option<Record> {
    match record.kind() {
        jitperf_sampler::RECORD_KIND => {
            let WalkerMessage::ThreadName { pid, tid, time, name } = WalkerMessage::parse(&record.bytes)?
            else {
                return None;
            };
            Some(schema.comm(Task { pid, tid }, name.as_bytes(), time))
        }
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
pub(crate) struct Name {
    bytes: Vec<u8>,
    /// A runtime may tell us of a name before it tells the kernel, which cuts it.
    may_be_cut_next: bool,
}

impl Name {
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// False if that says nothing new.
    pub(crate) fn set(&mut self, name: &[u8]) -> bool {
        let is_cut = self.may_be_cut_next && name.len() == KERNELS_LIMIT && self.bytes.starts_with(name);
        self.may_be_cut_next = name.len() > KERNELS_LIMIT && self.bytes != name;
        let is_new = !is_cut && self.bytes != name;
        if is_new {
            self.bytes = name.to_vec();
        }
        is_new
    }

    /// What a new thread starts with.
    pub(crate) fn inherited(&self) -> Self {
        Self { bytes: self.bytes.clone(), may_be_cut_next: false }
    }
}
