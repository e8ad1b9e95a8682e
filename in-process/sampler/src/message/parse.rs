//! Reads messages. A profiled process can send any bytes at all.

use super::{
    ARRAY_HEADER_SIZE, CODE, CodeHeader, DUMP_PIECE, ENTRY_SIZE, HEADER_SIZE, LABEL, RECORD_KIND,
    THREAD_NAME, WALK, WalkEntry, WalkOutcome,
};
use crate::SampleMoment;

/// One message from a walker.
pub enum WalkerMessage<'a> {
    Code(CodeDescription<'a>),
    Label(Label),
    Walk(Walk<'a>),
    ThreadName { pid: u32, tid: u32, time: u64, name: String },
    DumpPiece(DumpPiece<'a>),
}

/// Describes a frame that runs no code, such as `[task checkout]` or `[GIL]`. Walks refer to it by its id.
pub struct Label {
    pub id: u64,
    pub kind: String,
    /// It is empty if the frame has only its kind.
    pub name: String,
}

/// A part of a jitdump, in which a walker describes code that the process has not logged.
pub struct DumpPiece<'a> {
    pub pid: u32,
    /// When the walk began that has found the code.
    pub time: u64,
    pub offset: u64,
    pub size_of_dump: u64,
    pub bytes: &'a [u8],
}

/// Describes a function, or another unit of interpreted code, to which walks refer by its id.
pub struct CodeDescription<'a> {
    pub header: CodeHeader<'a>,
    /// The interpreter's own table from offsets to lines.
    pub line_table: &'a [u8],
    name: Array<'a>,
    file: Array<'a>,
}

/// The interpreted frames of a thread at one moment.
pub struct Walk<'a> {
    pub tid: u32,
    pub moment: SampleMoment,
    /// When the walker finished. A sample between `moment` and this time is of the walker's own work.
    pub end_time: u64,
    pub outcome: WalkOutcome,
    entries: &'a [[u8; ENTRY_SIZE]],
}

impl<'a> WalkerMessage<'a> {
    /// Takes the first message from `bytes`, if they start with a message.
    pub fn split_off(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
        let header = bytes.first_chunk::<HEADER_SIZE>()?;
        let size = usize::from(u16::from_le_bytes([header[6], header[7]]));
        if !header.starts_with(&RECORD_KIND.to_le_bytes()) || size < HEADER_SIZE {
            return None;
        }
        bytes.split_off(..size)
    }

    pub fn parse(record: &'a [u8]) -> Option<Self> {
        let (header, body) = record.split_first_chunk::<HEADER_SIZE>()?;
        let mut body = Body(body);
        match u16::from_le_bytes([header[4], header[5]]) {
            WALK => Walk::parse(body).map(Self::Walk),
            THREAD_NAME => Some(Self::ThreadName {
                pid: body.word()? as u32,
                tid: body.word()? as u32,
                time: body.word()?,
                name: body.array()?.to_text(),
            }),
            DUMP_PIECE => Some(Self::DumpPiece(DumpPiece {
                pid: body.word()? as u32,
                time: body.word()?,
                offset: body.word()?,
                size_of_dump: body.word()?,
                bytes: body.array()?.bytes,
            })),
            LABEL => Some(Self::Label(Label {
                id: body.word()?,
                kind: body.array()?.to_text(),
                name: body.array()?.to_text(),
            })),
            CODE => CodeDescription::parse(body).map(Self::Code),
            _ => None,
        }
    }
}

impl<'a> CodeDescription<'a> {
    fn parse(mut body: Body<'a>) -> Option<Self> {
        let header = CodeHeader {
            id: body.word()?,
            runtime: str::from_utf8(body.0.split_off(..8)?).ok()?.trim_end_matches('\0'),
            line_format: body.word()? as u8,
            first_line: body.word()? as i32,
            last_line: body.word()? as u32,
            start: body.word()?,
            size: body.word()? as u32,
        };
        Some(Self { header, name: body.array()?, file: body.array()?, line_table: body.array()?.bytes })
    }

    pub fn name(&self) -> String {
        self.name.to_text()
    }

    pub fn file(&self) -> String {
        self.file.to_text()
    }

    /// For an interpreter whose strings are bytes, and not code points.
    pub fn name_bytes(&self) -> &'a [u8] {
        self.name.bytes
    }

    pub fn file_bytes(&self) -> &'a [u8] {
        self.file.bytes
    }
}

impl<'a> Walk<'a> {
    fn parse(mut body: Body<'a>) -> Option<Self> {
        let tid = body.word()? as u32;
        let end_time = body.word()?;
        let moment = SampleMoment {
            time: body.word()?,
            instruction_pointer: body.word()?,
            stack_pointer: body.word()?,
        };
        let outcome = match body.word()? {
            0 => WalkOutcome::Whole,
            1 => WalkOutcome::Cut,
            2 => WalkOutcome::Dropped,
            3 => WalkOutcome::Detached,
            _ => return None,
        };
        let (entries, _padding) = body.0.as_chunks();
        Some(Self { tid, moment, end_time, outcome, entries })
    }

    /// Moves the walk in `record` to another time at which its thread had the same frames.
    pub fn set_time(record: &mut [u8], time: u64) {
        const END_TIME_AT: usize = HEADER_SIZE + 8;
        const TIME_AT: usize = HEADER_SIZE + 16;
        for offset in [END_TIME_AT, TIME_AT] {
            record[offset..][..8].copy_from_slice(&time.to_le_bytes());
        }
    }

    /// The entries, from the innermost frame on.
    pub fn entries(&self) -> impl Iterator<Item = WalkEntry> {
        self.entries.iter().copied().filter_map(WalkEntry::decode)
    }
}

/// The part of a message that is still to be read.
struct Body<'a>(&'a [u8]);

impl<'a> Body<'a> {
    fn word(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(*self.0.split_off(..8)?.first_chunk()?))
    }

    fn array(&mut self) -> Option<Array<'a>> {
        let [element_width, size_low, size_high] = *self.0.split_off(..ARRAY_HEADER_SIZE)?.first_chunk()?;
        let size = usize::from(u16::from_le_bytes([size_low, size_high]));
        Some(Array { element_width, bytes: self.0.split_off(..size)? })
    }
}

struct Array<'a> {
    /// In bytes.
    element_width: u8,
    bytes: &'a [u8],
}

impl Array<'_> {
    fn to_text(&self) -> String {
        text_of(self.element_width, self.bytes)
    }
}

/// Reads code points of `width` bytes each.
pub fn text_of(width: u8, bytes: &[u8]) -> String {
    let mut text = String::new();
    for element in bytes.chunks(width.max(1).into()) {
        let code_point = element.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte));
        text.push(char::from_u32(code_point).unwrap_or(char::REPLACEMENT_CHARACTER));
    }
    text
}
