//! The events of a recording, which say how its records are laid out.

use bytes::Bytes;
use rustc_hash::FxHashMap;

use crate::attr::field::*;
use crate::cursor::Cursor;
use crate::{Attr, Record, Task, kind, record};

/// The fields that end every kernel record other than a sample, in their order.
const TRAILER: [u64; 6] = [TID, TIME, ID, STREAM_ID, CPU, IDENTIFIER];

/// The events of a recording, of which there is at least one.
#[derive(Clone)]
pub struct Schema {
    attrs: Vec<Attr>,
    /// By each of an event's ids, the event's index in `attrs`.
    by_id: FxHashMap<u64, usize>,
    timed: bool,
}

/// How many bytes those of `fields` take that `sample_type` has.
fn size_of_fields(sample_type: u64, fields: u64) -> usize {
    8 * (sample_type & fields).count_ones() as usize
}

impl Schema {
    pub fn new(attrs: Vec<Attr>) -> Option<Self> {
        let timed = attrs.first()?.trailer_type() & TIME != 0 && attrs.iter().all(|attr| attr.has(TIME));
        let mut by_id = FxHashMap::default();
        for (index, attr) in attrs.iter().enumerate() {
            by_id.extend(attr.ids.iter().map(|&id| (id, index)));
        }
        Some(Self { attrs, by_id, timed })
    }

    pub fn attrs(&self) -> &[Attr] {
        &self.attrs
    }

    /// The same events, with call chains in place of stack copies.
    #[must_use]
    pub fn resolved(&self) -> Self {
        let resolve = |attr: &Attr| if attr.copies_stacks() { attr.resolved() } else { attr.clone() };
        Self { attrs: self.attrs.iter().map(resolve).collect(), ..self.clone() }
    }

    /// Whether records carry times. If not, their order in the file stands in for time.
    pub fn is_timed(&self) -> bool {
        self.timed
    }

    /// The records that follow one another in `bytes`, as the kernel wrote them.
    pub fn records<'a>(&'a self, bytes: &'a Bytes) -> impl Iterator<Item = Record> + 'a {
        record::split(bytes).map(|record| {
            let mut record = Record { bytes: bytes.slice_ref(record), time: 0, offset: 0 };
            record.time = self.time_of(&record).unwrap_or(0);
            record
        })
    }

    /// The index of a kernel record's event. Records that perf made up have no id, and go with the first.
    #[inline]
    pub(crate) fn index_of(&self, record: &Record) -> usize {
        if self.attrs.len() == 1 {
            return 0;
        }
        self.id_of(record).and_then(|id| self.by_id.get(&id).copied()).unwrap_or(0)
    }

    /// perf lays out all events so that their ids are in the same place. So the first event says where.
    #[inline]
    fn id_of(&self, record: &Record) -> Option<u64> {
        let first = &self.attrs[0];
        let is_sample = record.kind() == kind::SAMPLE;
        let offset = if first.has(IDENTIFIER) {
            // This field comes first in a sample, and last in any other record.
            if is_sample { 0 } else { record.body().len().checked_sub(8)? }
        } else if is_sample && first.has(ID) {
            size_of_fields(first.sample_type, IP | TID | TIME | ADDR)
        } else {
            return None;
        };
        Cursor::at(record.body(), offset).u64()
    }

    /// When a kernel record was made.
    pub(crate) fn time_of(&self, record: &Record) -> Option<u64> {
        if record.kind() >= kind::HEADER_ATTR || !self.timed {
            return None;
        }
        let sample_type = self.attrs[self.index_of(record)].sample_type;
        let offset = if record.kind() == kind::SAMPLE {
            size_of_fields(sample_type, IDENTIFIER | IP | TID)
        } else {
            let from_time_on = size_of_fields(sample_type, TIME | ID | STREAM_ID | CPU | IDENTIFIER);
            record.body().len().checked_sub(from_time_on)?
        };
        Cursor::at(record.body(), offset).u64()
    }

    /// The thread that is named in the trailer of a kernel record other than a sample.
    pub(crate) fn task_of(&self, record: &Record) -> Option<Task> {
        let trailer_type = self.attrs[self.index_of(record)].trailer_type();
        if trailer_type & TID == 0 {
            return None;
        }
        let trailer_size = size_of_fields(trailer_type, TRAILER.iter().sum());
        let mut trailer = Cursor::at(record.body(), record.body().len().checked_sub(trailer_size)?);
        Some(Task { pid: trailer.u32()?, tid: trailer.u32()? })
    }

    /// Appends every field that must end a record of our own.
    pub(crate) fn write_trailer(&self, out: &mut Vec<u8>, task: Task, time: u64) {
        let attr = &self.attrs[0];
        for field in TRAILER.into_iter().filter(|field| attr.trailer_type() & field != 0) {
            let value = match field {
                TID => u64::from(task.tid) << 32 | u64::from(task.pid),
                TIME if self.timed => time,
                TIME | CPU => 0,
                _ => attr.ids.first().copied().unwrap_or(0),
            };
            out.extend(value.to_le_bytes());
        }
    }
}
