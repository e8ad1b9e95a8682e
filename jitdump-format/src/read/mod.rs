mod body;
mod debug_info;
mod framing;

pub use debug_info::{DebugEntries, DebugInfo};
pub use framing::Records;

use crate::record::MAGIC;
use crate::{Endian, Error, ErrorKind, Header, InlineInfo, Load, Logging, Move, Span, UnwindingInfo};

/// A jitdump file's bytes, with the header read.
#[derive(Clone, Copy, Debug)]
pub struct Dump<'a> {
    bytes: &'a [u8],
    endian: Endian,
    header: Header,
    first_record: usize,
}

/// A record and its place in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// Where the record starts.
    pub offset: u64,
    /// Its size in bytes.
    pub size: u32,
    /// When it was written.
    pub timestamp: u64,
    /// What it says.
    pub record: Record<'a>,
}

impl<'a> Entry<'a> {
    /// The record at the start of `bytes`, with 0 as its offset. Nothing that follows has to vouch for it.
    pub fn parse(bytes: &'a [u8], endian: Endian) -> Option<Self> {
        body::parse(bytes, endian, 0)
    }
}

/// What a record says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Record<'a> {
    /// A function has been compiled.
    Load(Load<'a>),
    /// A function has moved.
    Move(Move),
    /// Source lines for a later load.
    DebugInfo(DebugInfo<'a>),
    /// Unwind tables for a later load.
    UnwindingInfo(UnwindingInfo<'a>),
    /// The producer has finished.
    Close,
    /// A JITDebugInfo2 record, for a later load. It takes the place of that load's [`Record::DebugInfo`].
    InlineInfo(InlineInfo<'a>),
    /// The function that lay here is gone.
    Freed(Span),
    /// All code that lay anywhere in here is gone.
    Unmapped(Span),
    /// A function has moved. This is a mark in place of a [`Record::Move`], on which perf 7.2 crashes.
    Relocated(Move),
    /// A load that is no function. It makes stock perf map the ELF file of the next load a second time, at this
    /// address.
    Shadow(Load<'a>),
    /// Logging has been switched, or has stopped.
    Logging(Logging),
    /// A kind of record that the specification does not have.
    Unknown {
        /// The record's id.
        id: u32,
        /// What follows its timestamp.
        body: &'a [u8],
    },
}

impl<'a> Dump<'a> {
    /// Reads the header, in either byte order. Any version and any flags are accepted.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let error = |kind| Error { offset: 0, skipped: bytes.len() as u64, kind };
        let endian = [Endian::Little, Endian::Big]
            .into_iter()
            .find(|endian| endian.u32_at(bytes, 0).is_none_or(|magic| magic == MAGIC))
            .ok_or(error(ErrorKind::NotJitdump))?;
        let read = || {
            let header = Header {
                version: endian.u32_at(bytes, 4)?,
                elf_mach: endian.u32_at(bytes, 12)?,
                pid: endian.u32_at(bytes, 20)?,
                timestamp: endian.u64_at(bytes, 24)?,
                flags: endian.u64_at(bytes, 32)?,
            };
            let stated_size = endian.u32_at(bytes, 8)? as usize;
            let believable = (Header::SIZE..=bytes.len()).contains(&stated_size);
            Some(Self {
                bytes,
                endian,
                header,
                first_record: if believable { stated_size } else { Header::SIZE },
            })
        };
        read().ok_or(error(ErrorKind::ShortHeader))
    }

    /// The file's header.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Where the header ends.
    pub fn first_record(&self) -> u64 {
        self.first_record as u64
    }

    /// The file's byte order.
    pub fn endian(&self) -> Endian {
        self.endian
    }

    /// Every whole record, with an error for each damaged stretch between them.
    pub fn records(&self) -> Records<'a> {
        Records::new(self.bytes, self.endian, self.first_record)
    }

    /// The record at an offset that [`Dump::records`] gave.
    pub fn record_at(&self, offset: u64) -> Option<Entry<'a>> {
        body::parse(self.bytes, self.endian, usize::try_from(offset).ok()?)
    }
}
