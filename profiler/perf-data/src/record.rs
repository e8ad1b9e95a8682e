//! A record as bytes, whatever its kind.

use bytes::Bytes;

use crate::cursor::Cursor;

/// A record's header has its kind in 4 bytes, the flags called `misc` in 2, and its size in 2.
pub(crate) const HEADER_SIZE: usize = 8;
pub(crate) const MISC_AT: usize = 4;
pub(crate) const SIZE_AT: usize = 6;

/// The kinds of record that jitperf looks into.
pub mod kind {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const THROTTLE: u32 = 5;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const CALLCHAIN_DEFERRED: u32 = 22;
    /// Kinds from here on come from perf, not from the kernel, and carry no time.
    pub const HEADER_ATTR: u32 = 64;
    pub const HEADER_TRACING_DATA: u32 = 66;
    pub const HEADER_BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUXTRACE: u32 = 71;
    pub const TIME_CONV: u32 = 79;
    pub const HEADER_FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
}

/// One record of a recording.
#[derive(Clone)]
pub struct Record {
    /// The header, the body, and any trace data that belongs to it.
    pub bytes: Bytes,
    /// A record without a time of its own gets a time that keeps the record in its place.
    pub time: u64,
    /// The offset in the file of this record, or of the compressed record that held it.
    pub offset: u64,
}

impl Record {
    #[inline]
    pub fn kind(&self) -> u32 {
        Cursor(&self.bytes).u32().unwrap_or(0)
    }

    #[inline]
    pub(crate) fn misc(&self) -> u16 {
        Cursor::at(&self.bytes, MISC_AT).u16().unwrap_or(0)
    }

    #[inline]
    pub(crate) fn body(&self) -> &[u8] {
        &self.bytes[HEADER_SIZE..]
    }
}

/// The size of the record at the start of `bytes`, if it is all there.
#[inline]
pub(crate) fn size_of_first(bytes: &[u8]) -> Option<usize> {
    let mut header = Cursor(bytes);
    let kind = header.u32()?;
    let _misc = header.u16()?;
    let size = header.u16()?;
    if usize::from(size) < HEADER_SIZE {
        return None;
    }
    // Two kinds are followed by trace data, which the size in their header leaves out.
    let trace_size = match kind {
        kind::AUXTRACE => header.u64()?,
        kind::HEADER_TRACING_DATA => header.u32()?.into(),
        _ => 0,
    };
    let whole_size = usize::try_from(trace_size.checked_add(size.into())?).ok()?;
    (whole_size <= bytes.len()).then_some(whole_size)
}

/// The whole records at the start of `bytes`.
pub(crate) fn split(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || bytes.split_off(..size_of_first(bytes)?))
}
