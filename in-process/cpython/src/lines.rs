//! A code object's table of lines, in the formats of 3.9, of 3.10, and of 3.11 on.

use jitperf_sampler::CodeDescription;

/// For each stretch of bytecode, where it ends and its line. 0 is no line.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Lines(Vec<(u32, u32)>);

impl Lines {
    pub fn decode(code: &CodeDescription<'_>) -> Self {
        let (minor, first_line, table) = (code.line_format, code.first_line, code.line_table);
        let (mut lines, mut line) = (Self::default(), first_line);
        if minor >= 11 {
            // Only the first byte of an entry has its top bit set.
            for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
                let (form, size) = (entry[0] >> 3 & 15, 2 * (u32::from(entry[0] & 7) + 1));
                line = line.wrapping_add(match form {
                    10..=12 => i32::from(form) - 10,
                    13 | 14 => signed_varint(&entry[1..]),
                    _ => 0,
                });
                lines.push(size, if form == 15 { 0 } else { line });
            }
            return lines;
        }
        for &[size, step] in table.as_chunks().0 {
            let next = line.wrapping_add(step.cast_signed().into());
            match (minor, step.cast_signed()) {
                (9, _) => lines.push(size.into(), std::mem::replace(&mut line, next)),
                (_, i8::MIN) => lines.push(size.into(), 0),
                _ => {
                    line = next;
                    lines.push(size.into(), line);
                }
            }
        }
        if minor == 9 {
            lines.push(u32::MAX, line);
        }
        lines
    }

    fn push(&mut self, size: u32, line: i32) {
        let (end, line) = (self.0.last().map_or(0, |last| last.0).saturating_add(size), line.max(0) as u32);
        self.0.pop_if(|last| last.1 == line);
        self.0.push((end, line));
    }

    /// For each stretch of bytecode, the offset at which it ends and its line.
    pub fn runs(&self) -> impl Iterator<Item = (u32, u32)> {
        self.0.iter().copied()
    }
}

/// Six bits a byte, least first, with the sign in the lowest.
fn signed_varint(bytes: &[u8]) -> i32 {
    let length = bytes.iter().position(|byte| byte & 0x40 == 0).map_or(0, |last| last + 1);
    let value = bytes[..length].iter().rev().fold(0u32, |value, byte| value << 6 | u32::from(byte & 0x3f));
    if value & 1 == 0 { (value >> 1) as i32 } else { -((value >> 1) as i32) }
}
