//! Turns perf's records into stacks as they come.
//!
//! Records go into [`Engine::push`] in any order. [`Engine::advance`] applies them in order of time to the
//! processes, unwinds each sample at once, and hands all of it to a [`Sink`]. The engine opens nothing by
//! itself: [`live`] finds the files of running processes, and [`recorded`] those of a finished recording.
//!
//! A [`StillProcess`] is the same process and the same unwinder, for one moment and without records.
#![allow(missing_docs, reason = "an item whose name says it all has no comment")]
#![forbid(unsafe_code)]

mod backlog;
mod census;
mod detection;
mod engine;
mod feed;
mod files;
mod huge_pages;
mod interpreted;
mod lifecycle;
pub mod live;
mod location;
mod long_stacks;
pub mod mapped_file;
mod problem;
mod process;
mod process_at;
mod processes;
mod queue;
mod range_map;
pub mod recorded;
mod runtimes;
mod search;
mod sink;
mod stack;
mod still;
#[cfg(test)]
mod tests;
mod thread_names;
mod vdso;
mod walks;

pub use census::{Census, EarlyEnd};
pub use engine::{Engine, EngineSettings, RecordingState};
pub use files::{MappingFiles, ProcessFiles};
pub use interpreted::InterpretedFunction;
pub use lifecycle::ProcessEvent;
pub use location::{LocatedCode, Location, Mapping, Placement};
pub use mapped_file::{Backing, MappedFile};
pub use problem::{ClockProblem, Finding, Problem};
pub use process::{NamedThread, Process, ProcessId};
pub use process_at::ProcessAt;
pub use range_map::RangeMap;
pub use runtimes::{
    FrameReader, FrameRole, Gap, KnownRuntime, KnownRuntimes, RuntimeId, StackRoots, ThreadCopy,
};
pub use sink::{Sink, Unwound};
pub use stack::Stack;
pub use still::StillProcess;
pub use walks::{Bytecode, LineRun, WalkState};

/// All times are in nanoseconds.
pub const SECOND: u64 = 1_000_000_000;

/// From here on, a converted recording has functions that ran at other addresses, or at none. It is above user space
/// with five levels of page tables, and below the kernel.
pub const FIRST_SYNTHETIC_ADDRESS: u64 = 1 << 57;
