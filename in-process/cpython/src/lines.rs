//! Decodes a code object's line table, in the formats of 3.9, of 3.10, and of 3.11 on.

use jitperf_sampler::CodeDescription;

const NO_LINE: i32 = 0;

/// The line of each offset in a code object's bytecode. A line of 0 means that there is none.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Lines(Vec<LineRange>);

/// A range of bytecode with one line. It starts where the range before it ends.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct LineRange {
    end: u32,
    line: u32,
}

impl Lines {
    /// `code` must come from a [`CpythonWalker`](crate::CpythonWalker), which gives the minor version as the format.
    pub fn decode(code: &CodeDescription<'_>) -> Self {
        let mut lines = Self::default();
        match code.header.line_format {
            9 => lines.read_lnotab(code.header.first_line, code.line_table),
            11.. => lines.read_locations(code.header.first_line, code.line_table),
            _ => lines.read_linetable(code.header.first_line, code.line_table),
        }
        lines
    }

    /// In 3.9, each pair of bytes is the size of a range, and the step from its line to that of the next range.
    fn read_lnotab(&mut self, mut line: i32, table: &[u8]) {
        for &[size, step] in table.as_chunks().0 {
            self.push(size.into(), line);
            line = line.wrapping_add(step.cast_signed().into());
        }
        self.push(u32::MAX, line);
    }

    /// In 3.10, each pair of bytes is the size of a range, and the step from the last line to its own.
    fn read_linetable(&mut self, mut line: i32, table: &[u8]) {
        const STEP_TO_NO_LINE: i8 = i8::MIN;
        for &[size, step] in table.as_chunks().0 {
            if step.cast_signed() == STEP_TO_NO_LINE {
                self.push(size.into(), NO_LINE);
            } else {
                line = line.wrapping_add(step.cast_signed().into());
                self.push(size.into(), line);
            }
        }
    }

    /// From 3.11 on, entries vary in length. The first byte of each has the entry's form and the size of its range.
    fn read_locations(&mut self, mut line: i32, table: &[u8]) {
        /// The forms of `_PyCodeLocationInfoKind`. Those below 10 stay on the same line.
        const ONE_LINE_0: u8 = 10;
        const ONE_LINE_2: u8 = 12;
        const NO_COLUMNS: u8 = 13;
        const LONG: u8 = 14;
        const NONE: u8 = 15;
        // Only the first byte of an entry has its top bit set.
        for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
            let form = (entry[0] >> 3) & 15;
            let instruction_count = u32::from(entry[0] & 7) + 1;
            let step = match form {
                ONE_LINE_0..=ONE_LINE_2 => i32::from(form - ONE_LINE_0),
                NO_COLUMNS | LONG => signed_varint(&entry[1..]),
                _ => 0,
            };
            line = line.wrapping_add(step);
            self.push(2 * instruction_count, if form == NONE { NO_LINE } else { line });
        }
    }

    /// Appends a range of `size` bytes.
    fn push(&mut self, size: u32, line: i32) {
        let start = self.0.last().map_or(0, |last| last.end);
        let range = LineRange { end: start.saturating_add(size), line: line.max(0) as u32 };
        match self.0.last_mut() {
            Some(last) if last.line == range.line => last.end = range.end,
            _ => self.0.push(range),
        }
    }

    /// For each range of bytecode, the offset at which it ends and its line.
    pub fn runs(&self) -> impl Iterator<Item = (u32, u32)> {
        self.0.iter().map(|range| (range.end, range.line))
    }
}

/// Each byte has six bits of the number, least significant first, and a bit that says whether more bytes follow. The
/// number's lowest bit is the sign.
fn signed_varint(bytes: &[u8]) -> i32 {
    const MORE_FOLLOW: u8 = 0x40;
    let length = bytes.iter().position(|byte| byte & MORE_FOLLOW == 0).map_or(0, |last| last + 1);
    let number = bytes[..length].iter().rev().fold(0u32, |number, byte| number << 6 | u32::from(byte & 0x3f));
    let magnitude = (number >> 1) as i32;
    if number & 1 == 0 { magnitude } else { -magnitude }
}
