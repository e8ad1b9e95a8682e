//! JIT code: the dumps and perf maps that describe it, and the functions in them.

mod dump;
mod function;
mod index;
mod inlines;
mod known_code;
mod lines;
mod logged;
mod perf_map;
mod rules;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

pub use dump::DumpReader;
pub use function::{Function, Richness};
use jitdump_format::Logging;
pub use perf_map::PerfMapReader;

use crate::Finding;

/// Larger functions are skipped.
pub const MAX_CODE_SIZE: usize = 256 << 20;

/// What one record or line does to a process's code.
#[derive(Clone)]
pub struct Change {
    /// On the log's own clock. A perf map has none.
    pub time: u64,
    /// The process, as it sees itself.
    pub pid: u32,
    pub effect: Effect,
}

// The wide tag keeps all fields aligned, which makes the engine's copies of a change much cheaper.
#[repr(u64)]
#[derive(Clone)]
pub enum Effect {
    Load {
        start: u64,
        function: Arc<Function>,
    },
    /// A name with neither a time nor code, which counts only where nothing is loaded.
    Name {
        start: u64,
        function: Arc<Function>,
    },
    /// Moves are rare, and the box keeps every other change small.
    Move(Box<CodeMove>),
    /// The function that starts here is gone.
    Free {
        start: u64,
    },
    /// All code in here is gone.
    Unmap(Range<u64>),
    /// `offset` is that of the record.
    Logging {
        change: Logging,
        offset: u64,
    },
}

/// A function has moved to another address.
#[derive(Clone)]
pub struct CodeMove {
    pub from: u64,
    pub to: u64,
    pub code_index: u64,
    /// The offset of the record.
    pub offset: u64,
}

impl Effect {
    /// Whether it tells of machine code.
    #[inline]
    pub fn is_function(&self) -> bool {
        matches!(self, Self::Load { function, .. } | Self::Name { function, .. } if !function.is_bytecode())
    }

    /// Whether logging stops or resumes here, so that records on the one side say nothing of the other.
    pub fn is_switch(&self) -> bool {
        let is_seamless = |change| matches!(change, Logging::Woken | Logging::Replaying | Logging::Continued);
        matches!(*self, Self::Logging { change, .. } if !is_seamless(change))
    }
}

/// A file in which a process describes its code.
pub trait CodeLog {
    fn path(&self) -> &Path;

    /// What has been added since the last call. Until `is_last`, an unfinished end is left for later.
    fn read(&mut self, is_last: bool) -> Vec<Change>;

    /// Whether the writer seems to hold more in a buffer: the file is empty, or ends in mid-record.
    fn is_behind(&self) -> bool;

    /// When a VM that was woken began to log the code that it already had.
    fn replayed_at(&self) -> Option<u64> {
        None
    }

    /// The process that the file says it is of.
    fn pid(&self) -> Option<u32>;

    /// What is wrong with all that has been read. It is told once.
    fn take_findings(&mut self) -> Vec<Finding>;
}
