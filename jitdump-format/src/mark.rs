//! Marks: what jitperf's agent has to say beyond the specification.
//!
//! perf warns about each record of an unknown kind, and some readers stop at one. So a mark is a debug record
//! without entries, which every reader passes over. Its `code_addr` is the address that it concerns, and it ends
//! in a size as a `u64` and four letters that give its kind. The mark of relocated code has more fields between
//! those two: the new address, the code index, the pid and the tid.

use crate::record::DEBUG_INFO_FIXED_SIZE;
use crate::{Endian, Move, Record};

pub(crate) const FREED: &[u8; 4] = b"FREE";
pub(crate) const UNMAPPED: &[u8; 4] = b"UMAP";
pub(crate) const RELOCATED: &[u8; 4] = b"RELO";
pub(crate) const RELOCATED_SIZE: usize = Logging::SIZE + 24;

/// The name of the load that is a [`Record::Shadow`].
pub(crate) const SHADOW_NAME: &[u8] = b"[jitperf shadow]";

/// Starts the name of a load that is no machine code: an interpreter's bytecode, or its handle of a function.
pub const INTERPRETED: &[u8] = b"[interpreted] ";

/// A thread tells `jitperf record` its name by mapping a memfd that is called this, and then the name.
pub const THREAD_NAME: &str = "jitperf-thread:";

/// A stretch of addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Span {
    /// The first.
    pub address: u64,
    /// How many there are.
    pub size: u64,
}

/// A change in whether code is being logged. While it is not, code may be replaced without a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Logging {
    /// The VM has switched logging off.
    Paused,
    /// The VM has switched logging on again.
    Resumed,
    /// A profiler has woken a dormant agent. Older code has not been logged.
    Woken,
    /// The VM is about to log the code that it already has. So a load that follows may be of code that is older.
    Replaying,
    /// The profilers that woke the agent have gone.
    Slept,
    /// Logging has stopped for good, because the dump has reached its size cap.
    SizeCap,
    /// Logging has stopped for good, because the dump could not grow, as on a full disk.
    WriteFailed,
    /// Logging goes on in a new dump, with no gap. That starts with copies of the records that still matter,
    /// whose times are earlier than its header's.
    Continued,
}

impl Logging {
    /// The size in bytes of this mark, and of those for freed and unmapped code.
    pub const SIZE: usize = DEBUG_INFO_FIXED_SIZE + 12;

    const ALL: [Self; 8] = [
        Self::Paused,
        Self::Resumed,
        Self::Woken,
        Self::Replaying,
        Self::Slept,
        Self::SizeCap,
        Self::WriteFailed,
        Self::Continued,
    ];

    pub(crate) fn letters(self) -> &'static [u8; 4] {
        match self {
            Self::Paused => b"PAUS",
            Self::Resumed => b"RESU",
            Self::Woken => b"WAKE",
            Self::Replaying => b"RPLY",
            Self::Slept => b"SLEP",
            Self::SizeCap => b"SCAP",
            Self::WriteFailed => b"FAIL",
            Self::Continued => b"CONT",
        }
    }
}

/// The mark that a debug record stands for, if any.
#[inline]
pub(crate) fn parse(bytes: &[u8], endian: Endian) -> Option<Record<'static>> {
    if endian.u64_at(bytes, 24)? != 0 {
        return None;
    }
    if bytes.len() == RELOCATED_SIZE && bytes.ends_with(RELOCATED) {
        return parse_relocation(bytes, endian).map(Record::Relocated);
    }
    if bytes.len() != Logging::SIZE {
        return None;
    }
    let span =
        Span { address: endian.u64_at(bytes, 16)?, size: endian.u64_at(bytes, DEBUG_INFO_FIXED_SIZE)? };
    match bytes.last_chunk()? {
        FREED => Some(Record::Freed(span)),
        UNMAPPED => Some(Record::Unmapped(span)),
        letters => Logging::ALL.into_iter().find(|change| change.letters() == letters).map(Record::Logging),
    }
}

fn parse_relocation(bytes: &[u8], endian: Endian) -> Option<Move> {
    let new_code_addr = endian.u64_at(bytes, 40)?;
    Some(Move {
        old_code_addr: endian.u64_at(bytes, 16)?,
        code_size: endian.u64_at(bytes, 32)?,
        vma: new_code_addr,
        new_code_addr,
        code_index: endian.u64_at(bytes, 48)?,
        pid: endian.u32_at(bytes, 56)?,
        tid: endian.u32_at(bytes, 60)?,
    })
}
