/// Where the lines of a source text start. V8 and Dart both count UTF-16 units.
pub struct LineIndex(Vec<u32>);

impl LineIndex {
    /// `text` is in UTF-16.
    pub fn new(text: impl Iterator<Item = u16>) -> Self {
        const CR: u16 = b'\r' as u16;
        const LF: u16 = b'\n' as u16;
        let (mut starts, mut previous) = (vec![0], 0);
        for (next, unit) in (1..=u32::MAX).zip(text) {
            if unit == LF && previous == CR {
                starts.pop();
            }
            if matches!(unit, CR | LF | 0x2028 | 0x2029) {
                starts.push(next);
            }
            previous = unit;
        }
        starts.shrink_to_fit();
        Self(starts)
    }

    /// The line and the column, both from 1.
    pub fn place(&self, offset: u32) -> (u32, u32) {
        let line = self.0.partition_point(|&start| start <= offset);
        (line as u32, (offset - self.0[line - 1]).saturating_add(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_line_end_counts_once() {
        for (end, third) in [("\n", 4), ("\r\n", 6), ("\r", 4), ("\u{2028}", 4)] {
            let index = LineIndex::new(["a", "b", "cd"].join(end).encode_utf16());
            assert_eq!([index.place(0), index.place(third + 1)], [(1, 1), (3, 2)], "{end:?}");
        }
    }
}
