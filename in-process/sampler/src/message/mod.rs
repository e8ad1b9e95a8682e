//! What a walker tells the engine. Messages have the header of perf's records, and travel among those records.
//!
//! The header is [`RECORD_KIND`] in 32 bits, the variant in 16, and the message's size in 16. All numbers are
//! little-endian, and zeros pad a message to a multiple of 8 bytes.
//!
//! | Variant | Its 64-bit words | What follows them |
//! | --- | --- | --- |
//! | Code | id, format of the line table, first line | Three arrays: name, file, line table |
//! | Walk | tid, end time, time, instruction pointer, stack pointer, outcome | Entries |
//! | Thread name | pid, tid, time | One array: the name |
//!
//! An array is the width of an element in 8 bits, the size of all elements in 16, and the elements. A text is an array
//! of code points. An entry is 64 bits for a code's id or an address, and 32 bits for an offset.

mod build;
mod parse;

pub use build::MessageBuilder;
pub use parse::{CodeDescription, Walk, WalkerMessage};

/// The type in the header of every message. Neither the kernel nor perf has a record of this type.
pub const RECORD_KIND: u32 = u32::from_le_bytes(*b"jPy1");
/// A walker describes code again in each period of this many nanoseconds, so a reader can forget old descriptions.
pub const EPOCH: u64 = 1 << 35;
/// The largest number of entries in a walk. More would not fit in a message.
pub const MOST_ENTRIES: usize = 5400;
/// A walker cuts a text after this many characters.
pub const LONGEST_TEXT: u64 = 4096;

const HEADER_SIZE: usize = 8;
/// The size in the header is 16 bits wide.
const LARGEST_MESSAGE: usize = 0xfff8;
const ARRAY_HEADER_SIZE: usize = 3;
const ENTRY_SIZE: usize = 12;

/// The variants in the header.
const CODE: u16 = 0;
const WALK: u16 = 1;
const THREAD_NAME: u16 = 2;

/// An entry with this offset is an anchor.
const ANCHOR: u32 = u32::MAX;

/// How much of a thread's stack a walk holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WalkOutcome {
    /// The walk has all frames. A thread that runs no interpreted code has none.
    Whole = 0,
    /// Only the innermost frames fit.
    Cut = 1,
    /// The frames failed the walker's checks, so the walk has none.
    Dropped = 2,
}

/// One step of a walk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WalkEntry {
    /// An interpreted frame: the id of its code, and the offset of its current instruction in that code.
    Frame { code: u64, offset: u32 },
    /// An address in the native frame that runs the frames since the last anchor. Not every interpreter has these.
    Anchor(u64),
}
