//! What a profiled thread and the recorder say to each other, whatever the thread's language.
//!
//! 1. A thread stands still: in the handler of [`SIGNAL`], at a ptrace stop, or while it is blocked.
//! 2. The [`Walker`] of its language, if it has one, reads its frames through a [`MemoryReader`].
//! 3. The walker makes messages of the frames with a [`MessageBuilder`]. If the thread's [`timer`] has stopped it, its
//!    registers and its stack become messages too.
//! 4. The messages leave the process through [`Lanes`], in memory that the recorder shares: its mailbox.
//! 5. The engine parses each [`WalkerMessage`], and joins the frames to the sample.
//!
//! Steps 2 to 4 take no lock and allocate nothing. The kernel does every read, so no state of an interpreter can
//! make a walker crash.
#![allow(missing_docs, reason = "an item whose name says it all has no comment")]
#![cfg(target_os = "linux")]

mod lanes;
mod memory;
mod message;
mod stack;
mod sys;
mod task;
pub mod timer;
mod walker;

pub use lanes::{Lane, Lanes};
pub use memory::{AddressSpace, Fields, MemoryReader, PAGE_SIZE, SavedMemory};
pub use message::{
    ChainStyle, CodeDescription, CodeHeader, DumpPiece, EPOCH, LONGEST_TEXT, Label, MOST_ENTRIES,
    MessageBuilder, NO_OFFSET, RECORD_KIND, Walk, WalkEntry, WalkOutcome, WalkerMessage, text_of,
};
pub use stack::{LONGEST_STACK, STACK_IN_A_SAMPLE, StackPiece, send_stack};
pub use sys::{MOST_BLOCKS, MOST_PIECES, now};
pub use task::{MOST_LISTED_TASKS, TaskOutline, TaskReading};
pub use walker::{KnownThread, SampleMoment, SampledThread, SendMessage, WalkRefusal, Walker};

/// The signal that tells a thread of a sample. A process without a handler for this signal ignores it.
pub const SIGNAL: i32 = libc::SIGURG;

/// The name of the file that has the handler of [`SIGNAL`].
pub const PRELOAD_LIBRARY: &str = "libjitperf_preload.so";

/// The environment variable that leads to the recorder's mailbox, for walkers of every language. Its value is the
/// mailbox's name, a space, and a path at which the mailbox can be opened.
pub const MAILBOX_VARIABLE: &str = "JITPERF_PYTHON";

/// A process that handles [`SIGNAL`] maps this offset of the mailbox as code. The kernel reports that mapping to the
/// recorder.
pub const READY_OFFSET: u64 = 0;

/// A process maps this offset instead if its walker does not know its build of the interpreter.
pub const REFUSAL_OFFSET: u64 = 1 << 16;
