//! The events of a recording, which say how its records are laid out.

use bytes::Bytes;
use rustc_hash::FxHashMap;

use crate::attr::field::*;
use crate::cursor::Cursor;
use crate::{Attr, Record, kind, record};

/// The fields that end every kernel record other than a sample, in their order.
const TRAILER: [u64; 6] = [TID, TIME, ID, STREAM_ID, CPU, IDENTIFIER];

/// There is at least one event.
#[derive(Clone)]
pub struct Schema {
    attrs: Vec<Attr>,
    by_id: FxHashMap<u64, usize>,
    timed: bool,
}

fn size_of_fields(sample_type: u64, fields: u64) -> usize {
    8 * (sample_type & fields).count_ones() as usize
}

impl Schema {
    pub fn new(attrs: Vec<Attr>) -> Option<Self> {
        let timed = attrs.first()?.trailer_type() & TIME != 0 && attrs.iter().all(|attr| attr.has(TIME));
        let ids =
            attrs.iter().enumerate().flat_map(|(index, attr)| attr.ids.iter().map(move |&id| (id, index)));
        Some(Self { by_id: ids.collect(), attrs, timed })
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
            let record = Record { bytes: bytes.slice_ref(record), time: 0, offset: 0 };
            Record { time: self.time_of(&record).unwrap_or(0), ..record }
        })
    }

    /// The index of a kernel record's event. Records that perf made up have no id, and go with the first.
    #[inline]
    pub(crate) fn index_of(&self, record: &Record) -> usize {
        let sample_type = self.attrs[0].sample_type;
        let id_at = match (record.kind(), self.attrs[0].has(IDENTIFIER)) {
            _ if self.attrs.len() == 1 => return 0,
            (kind::SAMPLE, true) => 0,
            (kind::SAMPLE, false) if sample_type & ID != 0 => {
                size_of_fields(sample_type, IP | TID | TIME | ADDR)
            }
            (_, true) => record.body().len().wrapping_sub(8),
            (_, false) => return 0,
        };
        Cursor::at(record.body(), id_at).u64().and_then(|id| self.by_id.get(&id).copied()).unwrap_or(0)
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
            record.body().len().checked_sub(size_of_fields(sample_type, TRAILER[1..].iter().sum()))?
        };
        Cursor::at(record.body(), offset).u64()
    }

    /// The process and the thread that end a kernel record other than a sample.
    pub(crate) fn ids_of(&self, record: &Record) -> Option<(u32, u32)> {
        let trailer = Some(self.attrs[self.index_of(record)].trailer_type()).filter(|it| it & TID != 0)?;
        let offset = record.body().len().checked_sub(size_of_fields(trailer, TRAILER.iter().sum()))?;
        let mut ids = Cursor::at(record.body(), offset);
        Some((ids.u32()?, ids.u32()?))
    }

    /// Appends every field that must end a record of our own.
    pub(crate) fn write_trailer(&self, out: &mut Vec<u8>, [pid, tid]: [u32; 2], time: u64) {
        let attr = &self.attrs[0];
        for field in TRAILER.into_iter().filter(|field| attr.trailer_type() & field != 0) {
            let value = match field {
                TID => u64::from(tid) << 32 | u64::from(pid),
                TIME if self.timed => time,
                TIME | CPU => 0,
                _ => attr.ids.first().copied().unwrap_or(0),
            };
            out.extend(value.to_le_bytes());
        }
    }
}
