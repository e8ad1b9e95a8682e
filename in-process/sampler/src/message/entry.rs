//! The entries of a walk.

use super::ENTRY_SIZE;

const OFFSET_BITS: u32 = 28;
/// The offset of a frame whose position is not in its function's bytecode.
pub const NO_OFFSET: u32 = (1 << OFFSET_BITS) - 1;

/// The kinds of entries.
const FRAME: u32 = 0;
const ANCHOR: u32 = 1;
const STYLE: u32 = 2;
const RUN: u32 = 3;
const IN_LOGGED_CODE: u32 = 4;
const AT_LOGGED_POSITION: u32 = 5;
const SUSPENDED: u32 = 6;
const WORD: u32 = 7;

/// One step of a walk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WalkEntry {
    /// An interpreted frame: the id of its code, and the offset of its position in that code.
    Frame { code: u64, offset: u32 },
    /// As `Frame`, for a frame that is not on the thread's stack: a suspended coroutine's, or a [label](super::Label).
    Suspended { code: u64, offset: u32 },
    /// An interpreted frame in bytecode that the VM has logged at the address `start`.
    InLoggedCode { start: u64, offset: u32 },
    /// An interpreted frame of which only the address of its position is known. The VM has logged the bytecode there.
    AtLoggedPosition(u64),
    /// An address in the native frame that runs the frames since the last anchor. Not every interpreter has these.
    Anchor(u64),
    /// The first entry of a walk that has runs in place of anchors.
    Style(ChainStyle),
    /// The frames from here to the next such entry have one call of the dispatch loop. This has the address of the first.
    Run(u64),
    /// A word of frames that the runtime has moved from the stack to its heap. Its frame reader decodes those.
    Word(u64),
}

/// How to read a walk that has runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ChainStyle {
    /// The address of the function that runs bytecode, or 0 if the runtime's frame reader knows that function.
    pub dispatch_loop: u64,
    /// Whether a position is that of the next instruction.
    pub position_is_next: bool,
    /// Whether the dispatch loop has a newer position in a register than its innermost frame has.
    pub keeps_position_in_register: bool,
    /// Whether only a dispatch loop on the native stack can show that the frames are this thread's.
    pub may_be_of_another_thread: bool,
}

impl WalkEntry {
    #[inline]
    pub(super) fn encode(self) -> [u8; ENTRY_SIZE] {
        let (kind, word, offset) = match self {
            Self::Frame { code, offset } => (FRAME, code, offset),
            Self::Suspended { code, offset } => (SUSPENDED, code, offset),
            Self::InLoggedCode { start, offset } => (IN_LOGGED_CODE, start, offset),
            Self::AtLoggedPosition(address) => (AT_LOGGED_POSITION, address, 0),
            Self::Anchor(address) => (ANCHOR, address, 0),
            Self::Run(address) => (RUN, address, 0),
            Self::Word(word) => (WORD, word, 0),
            Self::Style(style) => {
                let flags = u32::from(style.position_is_next)
                    | u32::from(style.keeps_position_in_register) << 1
                    | u32::from(style.may_be_of_another_thread) << 2;
                (STYLE, style.dispatch_loop, flags)
            }
        };
        let mut bytes = [0; ENTRY_SIZE];
        bytes[..8].copy_from_slice(&word.to_le_bytes());
        bytes[8..].copy_from_slice(&(kind << OFFSET_BITS | offset.min(NO_OFFSET)).to_le_bytes());
        bytes
    }

    /// Returns `None` for an unknown kind.
    #[inline]
    pub(super) fn decode([word @ .., a, b, c, d]: [u8; ENTRY_SIZE]) -> Option<Self> {
        let word = u64::from_le_bytes(word);
        let rest = u32::from_le_bytes([a, b, c, d]);
        let offset = rest & NO_OFFSET;
        Some(match rest >> OFFSET_BITS {
            FRAME => Self::Frame { code: word, offset },
            SUSPENDED => Self::Suspended { code: word, offset },
            IN_LOGGED_CODE => Self::InLoggedCode { start: word, offset },
            AT_LOGGED_POSITION => Self::AtLoggedPosition(word),
            ANCHOR => Self::Anchor(word),
            RUN => Self::Run(word),
            WORD => Self::Word(word),
            STYLE => Self::Style(ChainStyle {
                dispatch_loop: word,
                position_is_next: offset & 1 != 0,
                keeps_position_in_register: offset & 2 != 0,
                may_be_of_another_thread: offset & 4 != 0,
            }),
            _ => return None,
        })
    }
}

#[test]
fn each_kind_reads_back() {
    let style = ChainStyle { dispatch_loop: 7, keeps_position_in_register: true, ..ChainStyle::default() };
    let entries = [
        WalkEntry::Frame { code: u64::MAX, offset: NO_OFFSET },
        WalkEntry::InLoggedCode { start: 1, offset: 2 },
        WalkEntry::Suspended { code: 8, offset: 9 },
        WalkEntry::AtLoggedPosition(3),
        WalkEntry::Anchor(4),
        WalkEntry::Run(5),
        WalkEntry::Word(6),
        WalkEntry::Style(style),
    ];
    assert_eq!(entries.map(|entry| WalkEntry::decode(entry.encode())), entries.map(Some));
}
