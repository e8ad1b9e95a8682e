//! The attributes of the recorded events, which say what fields their records have.

use rustc_hash::FxHashMap;

use super::cursor::Cursor;
use super::{Record, kind};

/// The bits of `sample_type`.
pub(super) mod field {
    pub(crate) const IP: u64 = 1 << 0;
    pub(crate) const TID: u64 = 1 << 1;
    pub(crate) const TIME: u64 = 1 << 2;
    pub(crate) const ADDR: u64 = 1 << 3;
    pub(crate) const READ: u64 = 1 << 4;
    pub(crate) const CALLCHAIN: u64 = 1 << 5;
    pub(crate) const ID: u64 = 1 << 6;
    pub(crate) const CPU: u64 = 1 << 7;
    pub(crate) const PERIOD: u64 = 1 << 8;
    pub(crate) const STREAM_ID: u64 = 1 << 9;
    pub(crate) const RAW: u64 = 1 << 10;
    pub(crate) const BRANCH_STACK: u64 = 1 << 11;
    pub(crate) const REGS_USER: u64 = 1 << 12;
    pub(crate) const STACK_USER: u64 = 1 << 13;
    pub(crate) const IDENTIFIER: u64 = 1 << 16;
}
use field::*;

/// The fields that end every kernel record other than a sample, in their order.
const TRAILER: [u64; 6] = [TID, TIME, ID, STREAM_ID, CPU, IDENTIFIER];

const SAMPLE_TYPE_AT: usize = 24;
const FLAGS_AT: usize = 40;
const REGS_USER_AT: usize = 80;
const STACK_USER_AT: usize = 88;
const MAX_STACK_AT: usize = 108;
const FLAG_FREQ: u64 = 1 << 10;
const FLAG_SAMPLE_ID_ALL: u64 = 1 << 18;
const FLAG_EXCLUDE_CALLCHAIN_USER: u64 = 1 << 22;
const FLAG_USE_CLOCKID: u64 = 1 << 25;

/// One event's `perf_event_attr`. The bytes are kept whole, since newer perfs add fields.
#[derive(Clone)]
pub(crate) struct Attr {
    pub(super) bytes: Vec<u8>,
    pub(super) ids: Vec<u64>,
    pub(super) sample_type: u64,
}

impl Attr {
    /// The `sample_max_stack` of an event whose call chains jitperf has made, and thus their longest length.
    pub(crate) const RESOLVED_DEPTH: u16 = 8000;
    pub(super) const SMALLEST_SIZE: usize = 64;

    pub(super) fn new(bytes: &[u8], ids: &[u8]) -> Self {
        let ids = ids.as_chunks().0.iter().map(|id| u64::from_le_bytes(*id)).collect();
        Self { bytes: bytes.to_vec(), ids, sample_type: Cursor::at(bytes, SAMPLE_TYPE_AT).u64().unwrap_or(0) }
    }

    fn word(&self, offset: usize) -> u64 {
        Cursor::at(&self.bytes, offset).u64().unwrap_or(0)
    }

    pub(super) fn has(&self, fields: u64) -> bool {
        self.sample_type & fields == fields
    }

    pub(super) fn fixed_period(&self) -> u64 {
        if self.word(FLAGS_AT) & FLAG_FREQ == 0 { self.word(16) } else { 1 }
    }

    pub(super) fn read_format(&self) -> u64 {
        self.word(32)
    }

    pub(super) fn branch_sample_type(&self) -> u64 {
        self.word(72)
    }

    pub(super) fn register_mask(&self) -> u64 {
        self.word(REGS_USER_AT)
    }

    /// How many bytes of stack each sample asked for.
    pub(crate) fn stack_size(&self) -> u32 {
        self.word(STACK_USER_AT) as u32
    }

    /// The POSIX clock of the times, unless it is perf's own.
    pub(crate) fn clock(&self) -> Option<u32> {
        (self.word(FLAGS_AT) & FLAG_USE_CLOCKID != 0).then(|| (self.word(STACK_USER_AT) >> 32) as u32)
    }

    /// Whether samples hold registers and a stack to unwind.
    pub(crate) fn copies_stacks(&self) -> bool {
        self.has(REGS_USER | STACK_USER)
    }

    /// Whether callers in the call chains are given by an address inside the call, not the one after it.
    pub(crate) fn is_resolved(&self) -> bool {
        Cursor::at(&self.bytes, MAX_STACK_AT).u16() == Some(Self::RESOLVED_DEPTH)
    }

    /// Makes an encoded attribute describe samples with call chains in place of stack copies.
    pub(super) fn resolve(bytes: &mut [u8]) {
        let attr = Self::new(bytes, &[]);
        if !attr.copies_stacks() {
            return;
        }
        let mut set = |offset: usize, value: &[u8]| {
            if let Some(place) = bytes.get_mut(offset..offset + value.len()) {
                place.copy_from_slice(value);
            }
        };
        set(SAMPLE_TYPE_AT, &(attr.sample_type & !(REGS_USER | STACK_USER) | CALLCHAIN).to_le_bytes());
        set(FLAGS_AT, &(attr.word(FLAGS_AT) & !FLAG_EXCLUDE_CALLCHAIN_USER).to_le_bytes());
        set(REGS_USER_AT, &[0; 8]);
        set(STACK_USER_AT, &[0; 4]);
        set(MAX_STACK_AT, &Self::RESOLVED_DEPTH.to_le_bytes());
    }

    fn trailer_type(&self) -> u64 {
        if self.word(FLAGS_AT) & FLAG_SAMPLE_ID_ALL == 0 { 0 } else { self.sample_type }
    }
}

/// All the events of a recording. There is at least one.
pub(crate) struct Events {
    attrs: Vec<Attr>,
    by_id: FxHashMap<u64, usize>,
    timed: bool,
}

fn size_of_fields(sample_type: u64, fields: u64) -> usize {
    8 * (sample_type & fields).count_ones() as usize
}

impl Events {
    pub(super) fn new(attrs: Vec<Attr>) -> Option<Self> {
        let timed = attrs.first()?.trailer_type() & TIME != 0 && attrs.iter().all(|attr| attr.has(TIME));
        let ids =
            attrs.iter().enumerate().flat_map(|(index, attr)| attr.ids.iter().map(move |&id| (id, index)));
        Some(Self { by_id: ids.collect(), attrs, timed })
    }

    pub(crate) fn attrs(&self) -> &[Attr] {
        &self.attrs
    }

    /// Whether records carry times. If not, their order in the file stands in for time.
    pub(crate) fn are_timed(&self) -> bool {
        self.timed
    }

    /// The index of a kernel record's event. Records that perf made up have no id, and go with the first.
    pub(crate) fn index_of(&self, record: &Record<'_>) -> usize {
        let sample_type = self.attrs[0].sample_type;
        let id_at = match (record.kind, self.attrs[0].has(IDENTIFIER)) {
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
    pub(crate) fn time_of(&self, record: &Record<'_>) -> Option<u64> {
        if record.kind >= kind::HEADER_ATTR {
            return None;
        } else if !self.timed {
            return Some(record.ordinal + 1);
        }
        let sample_type = self.attrs[self.index_of(record)].sample_type;
        let offset = if record.kind == kind::SAMPLE {
            size_of_fields(sample_type, IDENTIFIER | IP | TID)
        } else {
            record.body().len().checked_sub(size_of_fields(sample_type, TRAILER[1..].iter().sum()))?
        };
        Cursor::at(record.body(), offset).u64()
    }

    /// Appends every field that must end a record of our own.
    pub(super) fn write_trailer(&self, out: &mut Vec<u8>, pid: u32, time: u64) {
        let attr = &self.attrs[0];
        for field in TRAILER.into_iter().filter(|field| attr.trailer_type() & field != 0) {
            let value = match field {
                TID => u64::from(pid) << 32 | u64::from(pid),
                TIME if self.timed => time,
                TIME | CPU => 0,
                _ => attr.ids.first().copied().unwrap_or(0),
            };
            out.extend(value.to_le_bytes());
        }
    }
}
