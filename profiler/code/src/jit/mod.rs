//! JIT code: the dumps and perf maps that describe it, and the functions in them.

mod dump;
mod elf_parts;
mod function;
mod growing;
mod index;
mod inlines;
mod known_code;
mod line_bias;
mod lines;
mod logged;
mod perf_map;
mod rules;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

pub use dump::DumpReader;
pub use elf_parts::ElfParts;
pub use function::{JitFunction, PlaceInDump, Richness};
use jitdump_format::Logging;
pub use perf_map::PerfMapReader;

use crate::Finding;

/// Larger functions are skipped.
pub const MAX_CODE_SIZE: usize = 256 << 20;

/// What one record or line does to a process's code.
#[derive(Clone)]
pub struct Change {
    /// The time on the dump's own clock, or 0 for a perf map.
    pub time: u64,
    /// The pid in the process's own namespace, or 0 for a perf map.
    pub pid: u32,
    /// What happens.
    pub effect: Effect,
}

/// The kinds of [`Change`].
// The wide tag keeps all fields aligned, which makes the engine's copies of a change much cheaper.
#[repr(u64)]
#[derive(Clone)]
pub enum Effect {
    /// A dump describes a new function.
    Load {
        /// The function's address.
        start: u64,
        /// The function.
        function: Arc<JitFunction>,
    },
    /// A perf map names a function. The name has neither a time nor code, and counts only where nothing is loaded.
    Name {
        /// The function's address.
        start: u64,
        /// The function.
        function: Arc<JitFunction>,
    },
    /// A function has moved. Moves are rare, and the box keeps every other change small.
    Move(Box<CodeMove>),
    /// A function is gone.
    Free {
        /// The function's address.
        start: u64,
    },
    /// All code at these addresses is gone.
    Unmap(Range<u64>),
    /// The agent marks a change in whether or how it logs.
    Logging {
        /// What has changed.
        change: Logging,
        /// The record's offset in the dump.
        offset: u64,
    },
}

/// A function has moved to another address.
#[derive(Clone)]
pub struct CodeMove {
    /// The old address.
    pub from: u64,
    /// The new address.
    pub to: u64,
    /// The number that the producer gave the function.
    pub code_index: u64,
    /// The record's offset in the dump.
    pub offset: u64,
}

impl Effect {
    /// Whether the effect adds a function that has machine code.
    #[inline]
    pub fn is_function(&self) -> bool {
        match self {
            Self::Load { function, .. } | Self::Name { function, .. } => !function.is_bytecode(),
            _ => false,
        }
    }

    /// Whether logging stops or resumes here, so that the records on one side say nothing about the other side.
    pub fn is_switch(&self) -> bool {
        let Self::Logging { change, .. } = self else { return false };
        !matches!(change, Logging::Woken | Logging::Replaying | Logging::Continued)
    }
}

/// A file in which a process describes its code.
pub trait CodeLog {
    /// The file's path, for findings.
    fn path(&self) -> &Path;

    /// What has been added since the last call. Until `is_last`, an unfinished end is left for later.
    fn read(&mut self, is_last: bool) -> Vec<Change>;

    /// Whether the writer seems to hold more in a buffer: the file is empty, or ends in mid-record.
    fn is_behind(&self) -> bool;

    /// When a VM that was woken began to log the code that it already had.
    fn replayed_at(&self) -> Option<u64> {
        None
    }

    /// The process that the file names as its writer.
    fn pid(&self) -> Option<u32>;

    /// The problems in what has been read since the last call.
    fn take_findings(&mut self) -> Vec<Finding>;
}
