use std::collections::TryReserveError;
use std::ops::Range;

use super::{COUNTS_SIZE, POSITION_SIZE, Position, ROW_SIZE};
use crate::{Sink, Writer};

/// How many strings are remembered, so that one that comes again is stored once.
const RECENT: usize = 1 << 10;

/// Collects a function's inline data for [`DebugInfoWriter`](crate::DebugInfoWriter), and checks none of it.
/// Once it has grown, using it again allocates nothing.
#[derive(Debug, Default)]
pub struct InlineTable {
    rows: Vec<(u32, u32)>,
    positions: Vec<Position>,
    text: Vec<u8>,
    strings: Vec<Range<usize>>,
    /// By a hash, the number of a string. It may be left from an earlier function.
    recent: Vec<u32>,
}

impl InlineTable {
    /// Empties the table for the next function, and keeps its memory.
    pub fn clear(&mut self) {
        self.rows.clear();
        self.positions.clear();
        self.text.clear();
        self.strings.clear();
    }

    /// The number of a string, which holds no NUL.
    pub fn string(&mut self, text: &[u8]) -> Result<u32, TryReserveError> {
        self.recent.try_reserve(RECENT - self.recent.len())?;
        self.recent.resize(RECENT, 0);
        let recent = &mut self.recent[hash(text) % RECENT];
        if self.strings.get(*recent as usize).is_none_or(|known| self.text[known.clone()] != *text) {
            self.text.try_reserve(text.len() + 1)?;
            *recent = push(&mut self.strings, self.text.len()..self.text.len() + text.len())?;
            self.text.extend_from_slice(text);
            self.text.push(0);
        }
        Ok(*recent)
    }

    /// Adds a position, and gives its number.
    pub fn position(&mut self, position: Position) -> Result<u32, TryReserveError> {
        push(&mut self.positions, position)
    }

    /// Says that the code from this offset on is at this position.
    pub fn row(&mut self, offset: u32, position: u32) -> Result<(), TryReserveError> {
        push(&mut self.rows, (offset, position)).map(drop)
    }

    /// Sorts the rows by offset, and those at one offset by position.
    pub fn sort(&mut self) {
        self.rows.sort_unstable();
    }

    /// How many bytes it takes in the dump.
    #[inline]
    pub fn size(&self) -> usize {
        COUNTS_SIZE + self.rows.len() * ROW_SIZE + self.positions.len() * POSITION_SIZE + self.text.len()
    }

    pub(crate) fn write(&self, writer: &mut Writer<impl Sink>, code_addr: u64) {
        writer.words([
            code_addr,
            self.rows.len() as u64,
            self.positions.len() as u64,
            self.strings.len() as u64,
        ]);
        for &(offset, position) in &self.rows {
            writer.words([writer.pair(offset, position)]);
        }
        for &Position { caller, name, file, first_line, line, column } in &self.positions {
            writer.words([writer.pair(caller, name), writer.pair(file, first_line), writer.pair(0, line)]);
            writer.u32(column);
        }
        writer.bytes(&self.text);
    }
}

fn push<T>(items: &mut Vec<T>, item: T) -> Result<u32, TryReserveError> {
    items.try_reserve(1)?;
    items.push(item);
    Ok(items.len() as u32 - 1)
}

fn hash(text: &[u8]) -> usize {
    let mix = |hash: u64, word: u64| (hash.rotate_left(26) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let word = |bytes: &[u8]| match bytes.try_into() {
        Ok(whole) => u64::from_ne_bytes(whole),
        Err(_) => bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    (text.chunks(8).map(word).fold(0, mix) >> 48) as usize
}
