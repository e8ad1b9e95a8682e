//! What a walker tells the engine. Messages have the header of perf's records, and travel among them.

use crate::{Lines, Thread};

/// No kernel and no perf has a record of this kind.
pub const RECORD_KIND: u32 = u32::from_le_bytes(*b"jPy1");
/// A code object is described anew in each stretch of this many nanoseconds, so a reader can forget old ones.
pub const EPOCH: u64 = 1 << 35;

/// A record's size is 16 bits wide.
const LARGEST: usize = 0xfff8;
const ENTRY_SIZE: usize = 12;
pub(crate) const MOST_ENTRIES: usize = 5400;
/// In characters.
pub(crate) const LONGEST_TEXT: u64 = 4096;

const CODE: u16 = 0;
const WALK: u16 = 1;
const THREAD_NAME: u16 = 2;
/// In place of an offset.
const ANCHOR: u32 = u32::MAX;

pub enum Message<'a> {
    Code(Code<'a>),
    Walk(Walk<'a>),
    ThreadName { pid: u32, tid: u32, time: u64, name: String },
}

pub struct Code<'a> {
    pub id: u64,
    minor: u8,
    first_line: i32,
    /// The name, the file and the line table, each with the width of its elements.
    parts: [(u8, &'a [u8]); 3],
}

/// When and where a thread stood still.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Moment {
    pub time: u64,
    pub instruction_pointer: u64,
    pub stack_pointer: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// There may be no frames, in a thread that runs no Python.
    Whole,
    /// Only the innermost frames fit.
    Cut,
    Dropped,
}

pub struct Walk<'a> {
    pub tid: u32,
    pub moment: Moment,
    pub end_time: u64,
    pub outcome: Outcome,
    entries: &'a [[u8; ENTRY_SIZE]],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// With the offset of its instruction.
    Frame { code: u64, offset: u32 },
    /// An address in the native frame that runs the frames since the last anchor. From 3.11 on.
    Anchor(u64),
}

impl<'a> Message<'a> {
    /// Takes the first message from `bytes`, if they start with one.
    pub fn split_off(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
        let header =
            bytes.first_chunk::<8>().filter(|header| header.starts_with(&RECORD_KIND.to_le_bytes()))?;
        bytes.split_off(..Some(u16::from_le_bytes([header[6], header[7]])).filter(|&size| size >= 8)?.into())
    }

    pub fn parse(record: &'a [u8]) -> Option<Self> {
        let (header, mut body) = record.split_first_chunk::<8>()?;
        let rest = &mut body;
        let mut word = || Some(u64::from_le_bytes(*rest.split_off(..8)?.first_chunk()?));
        match u16::from_le_bytes([header[4], header[5]]) {
            WALK => {
                let (tid, end_time) = (word()? as u32, word()?);
                let moment = Moment { time: word()?, instruction_pointer: word()?, stack_pointer: word()? };
                let outcome = *[Outcome::Whole, Outcome::Cut, Outcome::Dropped].get(word()? as usize)?;
                Some(Self::Walk(Walk { tid, moment, end_time, outcome, entries: body.as_chunks().0 }))
            }
            THREAD_NAME => {
                let (pid, tid, time) = (word()? as u32, word()? as u32, word()?);
                Some(Self::ThreadName { pid, tid, time, name: text(part(&mut body)?) })
            }
            _ => {
                let (id, minor, first_line) = (word()?, word()? as u8, word()? as i32);
                let parts = [part(&mut body)?, part(&mut body)?, part(&mut body)?];
                Some(Self::Code(Code { id, minor, first_line, parts }))
            }
        }
    }
}

fn part<'a>(body: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let [width, low, high] = *body.split_off(..3)?.first_chunk()?;
    Some((width, body.split_off(..usize::from(u16::from_le_bytes([low, high])))?))
}

impl Code<'_> {
    /// From 3.11 on, it is qualified.
    pub fn name(&self) -> String {
        text(self.parts[0])
    }

    pub fn file(&self) -> String {
        text(self.parts[1])
    }

    pub fn lines(&self) -> Lines {
        Lines::decode(self.minor, self.first_line, self.parts[2].1)
    }
}

fn text((width, bytes): (u8, &[u8])) -> String {
    let number = |unit: &[u8]| unit.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte));
    let units = bytes.chunks(width.max(1).into());
    units.map(|unit| char::from_u32(number(unit)).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

impl Walk<'_> {
    /// Moves the walk in `record` to another time at which its thread stood just so.
    pub fn set_time(record: &mut [u8], time: u64) {
        record[16..32].copy_from_slice([time.to_le_bytes(); 2].as_flattened());
    }

    /// Innermost first.
    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        self.entries.iter().map(|&[ref word @ .., a, b, c, d]| match u32::from_le_bytes([a, b, c, d]) {
            ANCHOR => Entry::Anchor(u64::from_le_bytes(*word)),
            offset => Entry::Frame { code: u64::from_le_bytes(*word), offset },
        })
    }
}

/// Makes one message at a time, in memory that it has from the start.
pub(crate) struct Builder(Vec<u8>);

impl Builder {
    pub(crate) fn new() -> Self {
        Self(Vec::with_capacity(LARGEST))
    }

    fn start(&mut self, variant: u16, words: &[u64]) {
        self.0.clear();
        self.0.extend((u64::from(variant) << 32 | u64::from(RECORD_KIND)).to_le_bytes());
        words.iter().for_each(|word| self.0.extend(word.to_le_bytes()));
    }

    pub(crate) fn start_code(&mut self, id: u64, minor: u8, first_line: i32) {
        self.start(CODE, &[id, minor.into(), first_line as u64]);
    }

    pub(crate) fn start_thread_name(&mut self, thread: Thread, time: u64) {
        self.start(THREAD_NAME, &[thread.pid.into(), thread.tid.into(), time]);
    }

    /// Room for `count` elements, or for as many as fit.
    pub(crate) fn part(&mut self, width: u8, count: u64) -> &mut [u8] {
        let start = self.0.len() + 3;
        let size = count.saturating_mul(width.into()).min((LARGEST - start) as u64) as u16;
        self.0.push(width);
        self.0.extend(size.to_le_bytes());
        self.0.resize(start + usize::from(size), 0);
        &mut self.0[start..]
    }

    pub(crate) fn walk(
        &mut self,
        (tid, moment, end_time): (u32, Moment, u64),
        outcome: Outcome,
        entries: impl Iterator<Item = Entry>,
    ) -> &[u8] {
        let Moment { time, instruction_pointer, stack_pointer } = moment;
        self.start(WALK, &[tid.into(), end_time, time, instruction_pointer, stack_pointer, outcome as u64]);
        for entry in entries {
            let (word, offset) = match entry {
                Entry::Frame { code, offset } => (code, offset),
                Entry::Anchor(address) => (address, ANCHOR),
            };
            self.0.extend(word.to_le_bytes());
            self.0.extend(offset.to_le_bytes());
        }
        self.finish()
    }

    pub(crate) fn finish(&mut self) -> &[u8] {
        let size = self.0.len().next_multiple_of(8);
        self.0.resize(size, 0);
        self.0[6..8].copy_from_slice(&(size as u16).to_le_bytes());
        &self.0
    }
}
