//! What a walker tells the engine. Messages have the header of perf's records, and travel among those records.
//!
//! The header is [`RECORD_KIND`] in 32 bits, the variant in 16, and the message's size in 16. All numbers are
//! little-endian, and zeros pad a message to a multiple of 8 bytes.
//!
//! | Variant | Its 64-bit words | What follows them |
//! | --- | --- | --- |
//! | Code | id, runtime, format of the line table, first line, last line, address and size of the bytecode | Three arrays: name, file, line table |
//! | Walk | tid, end time, time, instruction pointer, stack pointer, outcome | Entries |
//! | Piece of a dump | pid, time, the offset of the piece, the size of the dump | One array: the bytes |
//! | Label | id | Two arrays: the kind and the name |
//! | Thread name | pid, tid, time | One array: the name |
//!
//! Pieces of stacks and the messages of timers have the same header. Their last word is a count of bytes, which follow.
//!
//! An array is the width of an element in 8 bits, the size of all elements in 16, and the elements. A text is an array
//! of code points. An entry is 64 bits for a code's id or an address, 28 bits for an offset, and 4 for its kind.

mod build;
mod entry;
mod parse;

pub use build::MessageBuilder;
pub use entry::{ChainStyle, NO_OFFSET, WalkEntry};
pub use parse::{CodeDescription, DumpPiece, Label, Walk, WalkerMessage, text_of};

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
pub(crate) const STACK_PIECE: u16 = 3;
pub(crate) const TICK: u16 = 4;
pub(crate) const NOTICE: u16 = 5;
const DUMP_PIECE: u16 = 6;
const LABEL: u16 = 7;

/// The header of a message of `size` bytes.
pub(crate) fn header(variant: u16, size: u16) -> u64 {
    u64::from(RECORD_KIND) | u64::from(variant) << 32 | u64::from(size) << 48
}

/// The words and the bytes that `Lane::send_fields` has sent, if the message is of this variant.
pub(crate) fn fields<const N: usize>(message: &[u8], variant: u16) -> Option<([u64; N], &[u8])> {
    let (header, body) = message.split_first_chunk::<HEADER_SIZE>()?;
    if header[4..6] != variant.to_le_bytes() {
        return None;
    }
    let (words, _rest) = body.as_chunks();
    let size = u64::from_le_bytes(*words.get(N)?);
    let bytes = body[(N + 1) * 8..].get(..usize::try_from(size).ok()?)?;
    Some((words.first_chunk()?.map(u64::from_le_bytes), bytes))
}

/// What a description says of a function, beside its name, its file and its lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CodeHeader<'a> {
    /// Walks refer to the function by this.
    pub id: u64,
    /// The id of the runtime that decodes the description. It has at most 8 letters.
    pub runtime: &'a str,
    /// Says how the line table is encoded. The walker chooses the number, and its crate has the decoder.
    pub line_format: u8,
    pub first_line: i32,
    /// It is 0 if it is not known, and so are the next two.
    pub last_line: u32,
    /// The address of the bytecode.
    pub start: u64,
    pub size: u32,
}

/// How much of a thread's stack a walk holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WalkOutcome {
    /// The walk has all frames. A thread that runs no interpreted code has none.
    Whole = 0,
    /// Only the innermost frames fit.
    Cut = 1,
    /// The frames failed the walker's checks, so the walk has none.
    Dropped = 2,
    /// The walk has the frames of a coroutine that is not linked to its callers at this moment.
    Detached = 3,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SampleMoment;

    fn bytes_of(words: &[u64]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    #[test]
    fn a_walk_has_the_documented_bytes_and_reads_back() {
        let moment = SampleMoment { time: 3, instruction_pointer: 4, stack_pointer: 5 };
        let entries = [WalkEntry::Frame { code: 6, offset: 7 }, WalkEntry::Anchor(8)];
        let mut builder = MessageBuilder::default();
        builder.start_walk(1, moment, 2, WalkOutcome::Cut);
        for entry in entries {
            builder.add_entry(entry);
        }
        let message = builder.finish();

        let (header, body) = message.split_at(HEADER_SIZE);
        assert_eq!(header, b"jPy1\x01\x00\x50\x00");
        assert_eq!(body, bytes_of(&[1, 2, 3, 4, 5, 1, 6, 8 << 32 | 7, 1 << 60]));
        let Some(WalkerMessage::Walk(walk)) = WalkerMessage::parse(message) else { panic!("not a walk") };
        assert!(walk.moment == moment);
        assert_eq!((walk.tid, walk.end_time, walk.outcome), (1, 2, WalkOutcome::Cut));
        assert_eq!(Vec::from_iter(walk.entries()), entries);
    }

    #[test]
    fn a_description_reads_back_unless_it_is_cut_short() {
        let mut builder = MessageBuilder::default();
        let header = CodeHeader {
            id: 1,
            runtime: "ruby",
            line_format: 2,
            first_line: 3,
            last_line: 4,
            start: 5,
            size: 6,
        };
        builder.start_code(header);
        builder.add_array(2, 1).copy_from_slice(&0x3bb_u16.to_le_bytes());
        builder.add_array(1, 4).copy_from_slice(b"a.rb");
        builder.add_array(1, 1).copy_from_slice(&[9]);
        let message = builder.finish();

        let Some(WalkerMessage::Code(code)) = WalkerMessage::parse(message) else { panic!("not code") };
        assert_eq!(code.header, header);
        assert_eq!([code.name(), code.file()], ["\u{3bb}", "a.rb"]);
        assert_eq!(code.line_table, [9]);
        for size in 0..message.len() {
            assert!(WalkerMessage::parse(&message[..size]).is_none(), "{size} bytes");
        }
    }
}
