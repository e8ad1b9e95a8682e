//! perf's file format, in and out. Records are handed on as bytes, so that unknown ones pass through.

mod attr;
mod cursor;
mod features;
mod open;
mod sample;
pub(crate) mod side_band;
mod stream;
mod write;

pub(crate) use attr::{Attr, Events};
pub(crate) use features::Features;
pub(crate) use open::Recording;
pub(crate) use sample::{CONTEXT_KERNEL, CONTEXT_USER, Mode, Sample, UserState};
pub(crate) use stream::{Record, Stream};
pub(crate) use write::Writer;

/// The first bytes of a little-endian recording.
pub(crate) const MAGIC: &[u8] = b"PERFILE2";
const FILE_HEADER_SIZE: usize = 104;

/// The kinds of record that jitperf looks into.
pub(crate) mod kind {
    pub(crate) const MMAP: u32 = 1;
    pub(crate) const LOST: u32 = 2;
    pub(crate) const COMM: u32 = 3;
    pub(crate) const FORK: u32 = 7;
    pub(crate) const SAMPLE: u32 = 9;
    pub(crate) const MMAP2: u32 = 10;
    /// Kinds from here on come from perf, not from the kernel, and carry no time.
    pub(crate) const HEADER_ATTR: u32 = 64;
    pub(crate) const HEADER_TRACING_DATA: u32 = 66;
    pub(crate) const HEADER_BUILD_ID: u32 = 67;
    pub(crate) const AUXTRACE: u32 = 71;
    pub(crate) const TIME_CONV: u32 = 79;
    pub(crate) const HEADER_FEATURE: u32 = 80;
    pub(crate) const COMPRESSED: u32 = 81;
    pub(crate) const COMPRESSED2: u32 = 83;
}
