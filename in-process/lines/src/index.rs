const CR: u16 = b'\r' as u16;
const LF: u16 = b'\n' as u16;

/// Where the lines of a source text start. V8 and Dart both count UTF-16 units.
pub struct LineIndex {
    starts: Vec<u32>,
    /// Of the text so far.
    length: u32,
    /// The offset after the last CR, at which an LF ends no further line.
    after_carriage_return: Option<u32>,
}

impl Default for LineIndex {
    fn default() -> Self {
        Self { starts: vec![0], length: 0, after_carriage_return: None }
    }
}

impl LineIndex {
    /// The index of a whole text.
    pub fn new(text: impl Iterator<Item = u16>) -> Self {
        let mut index = Self::default();
        index.append(text);
        index.starts.shrink_to_fit();
        index
    }

    /// Takes the next part of the text.
    pub fn append(&mut self, text: impl Iterator<Item = u16>) {
        for unit in text {
            if matches!(unit, CR | LF | 0x2028 | 0x2029) {
                self.end_line(self.length, unit);
            }
            self.length = self.length.saturating_add(1);
        }
    }

    /// As [`Self::append`], and much quicker, for a part that has one byte for each unit.
    pub fn append_latin1(&mut self, text: &[u8]) {
        for index in memchr::memchr2_iter(b'\r', b'\n', text) {
            self.end_line(self.length.saturating_add(index as u32), text[index].into());
        }
        self.length = self.length.saturating_add(text.len() as u32);
    }

    fn end_line(&mut self, offset: u32, unit: u16) {
        if unit == LF && self.after_carriage_return == Some(offset) {
            self.starts.pop();
        }
        let next = offset.saturating_add(1);
        self.starts.push(next);
        self.after_carriage_return = (unit == CR).then_some(next);
    }

    /// The line and the column, both from 1.
    pub fn place(&self, offset: u32) -> (u32, u32) {
        let line = self.starts.partition_point(|&start| start <= offset);
        (line as u32, (offset - self.starts[line - 1]).saturating_add(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_line_end_counts_once() {
        for (end, third) in [("\n", 4), ("\r\n", 6), ("\r", 4), ("\u{2028}", 4)] {
            let index = LineIndex::new(["a", "b", "cd"].join(end).encode_utf16());
            let mut bytewise = LineIndex::default();
            ["a", "b", "cd"].join(end).bytes().for_each(|byte| bytewise.append_latin1(&[byte]));
            assert!(!end.is_ascii() || bytewise.starts == index.starts, "{end:?}");
            assert_eq!([index.place(0), index.place(third + 1)], [(1, 1), (3, 2)], "{end:?}");
        }
    }
}
