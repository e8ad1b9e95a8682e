use std::ops::Range;

use crate::{Cpu, Error, Frame, Unwind};

/// A function's frames, by code offset. Stretches of code may have none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    rows: Vec<(Range<u32>, Frame)>,
}

impl Rules {
    /// The rules that `unwind` gives for `code`, which runs at `address`.
    pub fn new(cpu: Cpu, unwind: &Unwind<'_>, code: &[u8], address: u64) -> Result<Self, Error> {
        let mut rules = Self::default();
        unwind.rows(cpu, code, address, |range, frame| rules.push(range, frame))?;
        Ok(rules)
    }

    /// Adds a frame for `range`, less any part of it that is not beyond all earlier ranges.
    pub fn push(&mut self, mut range: Range<u32>, frame: &Frame) {
        if let Some((last_range, last_frame)) = self.rows.last_mut() {
            range.start = range.start.max(last_range.end);
            if last_range.end == range.start && last_frame == frame {
                last_range.end = range.end.max(range.start);
                return;
            }
        }
        if !range.is_empty() {
            self.rows.push((range, *frame));
        }
    }

    /// The frame at a code offset.
    pub fn at(&self, offset: u32) -> Option<&Frame> {
        let (range, frame) = self.rows.get(self.rows.partition_point(|(range, _)| range.end <= offset))?;
        range.contains(&offset).then_some(frame)
    }

    /// Each stretch of code that has a frame, in ascending order.
    pub fn rows(&self) -> &[(Range<u32>, Frame)] {
        &self.rows
    }
}
