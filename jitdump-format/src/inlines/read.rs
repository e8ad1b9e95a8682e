use super::{COUNTS_SIZE, InlineError, POSITION_SIZE, Position, ROW_SIZE};
use crate::Endian;

/// A function's inline data, not yet checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InlineInfo<'a> {
    pub(crate) code_addr: u64,
    pub(crate) body: &'a [u8],
    pub(crate) endian: Endian,
}

/// The three tables of inline data, still encoded.
#[derive(Default)]
struct Parts<'a> {
    rows: &'a [u8],
    positions: &'a [u8],
    strings: &'a [u8],
}

impl<'a> InlineInfo<'a> {
    /// The address of the function.
    pub fn code_addr(&self) -> u64 {
        self.code_addr
    }

    /// Checks the data against the size of the function's code. Time and memory are linear in its size.
    pub fn read(&self, code_size: u64) -> Result<Inlines<'a>, InlineError> {
        let inlines = self.decode().ok_or(InlineError::Truncated)?;
        inlines.check_rows(code_size)?;
        inlines.check_positions()?;
        inlines.check_nesting()?;
        Ok(inlines)
    }

    /// The frames at a code offset, from the innermost out. This allocates nothing, and so is slow and checks little:
    /// the frames end at the first fault in the data.
    pub fn frames_at(self, offset: u32) -> impl Iterator<Item = SourceFrame<'a>> {
        let Parts { rows, positions, strings } = self.parts().unwrap_or_default();
        let started =
            rows.chunks(ROW_SIZE).map_while(|row| self.row(row)).take_while(|&(start, _)| start <= offset);
        let position = move |index: u32| self.position(positions.chunks(POSITION_SIZE).nth(index as usize)?);
        let string =
            move |index: u32| strings.split(|&byte| byte == 0).nth(index as usize).unwrap_or_default();
        let innermost = started.last().and_then(|(_, index)| position(index));
        let outwards = std::iter::successors(innermost, move |inner| position(inner.caller));
        outwards.take(Inlines::MAX_FRAMES).map(
            move |Position { name, file, first_line, line, column, .. }| SourceFrame {
                name: string(name),
                file: string(file),
                line,
                column,
                first_line,
            },
        )
    }

    fn count(&self, at: usize) -> Option<usize> {
        usize::try_from(self.endian.u64_at(self.body, at)?).ok()
    }

    fn parts(&self) -> Option<Parts<'a>> {
        let (rows, rest) =
            self.body.get(COUNTS_SIZE..)?.split_at_checked(self.count(8)?.checked_mul(ROW_SIZE)?)?;
        let (positions, strings) = rest.split_at_checked(self.count(16)?.checked_mul(POSITION_SIZE)?)?;
        Some(Parts { rows, positions, strings })
    }

    /// A code offset, and the index of its position.
    fn row(&self, item: &[u8]) -> Option<(u32, u32)> {
        self.endian.u32_at(item, 0).zip(self.endian.u32_at(item, 4))
    }

    fn position(&self, item: &[u8]) -> Option<Position> {
        let field = |index: usize| self.endian.u32_at(item, 4 * index);
        Some(Position {
            caller: field(0)?,
            name: field(1)?,
            file: field(2)?,
            first_line: field(3)?,
            line: field(5)?,
            column: field(6)?,
        })
    }

    fn decode(&self) -> Option<Inlines<'a>> {
        let Parts { rows, positions, strings: mut rest } = self.parts()?;
        let string = |_| {
            let (text, after) = rest.split_at(memchr::memchr(0, rest)?);
            rest = &after[1..];
            Some(text)
        };
        Some(Inlines {
            rows: rows.chunks(ROW_SIZE).map(|row| self.row(row)).collect::<Option<_>>()?,
            positions: positions
                .chunks(POSITION_SIZE)
                .map(|item| self.position(item))
                .collect::<Option<_>>()?,
            strings: (0..self.count(24)?).map(string).collect::<Option<_>>()?,
        })
    }
}

/// The source frames of a function's code, by offset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inlines<'a> {
    rows: Vec<(u32, u32)>,
    positions: Vec<Position>,
    strings: Vec<&'a [u8]>,
}

impl<'a> Inlines<'a> {
    /// How many frames a stack may have, that of the compiled function included.
    pub const MAX_FRAMES: usize = 256;

    /// The frames at a code offset. There are none where the producer has given no position.
    pub fn at(&self, offset: u32) -> InlineStack<'_, 'a> {
        let started = &self.rows[..self.rows.partition_point(|&(start, _)| start <= offset)];
        InlineStack { inlines: self, next: started.last().map_or(Position::NONE, |&(_, position)| position) }
    }

    /// Each code offset at which the frames may change, in ascending order, with the frames from there on.
    pub fn rows(&self) -> impl Iterator<Item = (u32, InlineStack<'_, 'a>)> {
        let last_at_each_offset = self.rows.chunk_by(|a, b| a.0 == b.0).filter_map(<[_]>::last);
        last_at_each_offset.map(|&(offset, next)| (offset, InlineStack { inlines: self, next }))
    }

    fn check_reference(&self, position: u32) -> Result<(), InlineError> {
        let is_sound = position == Position::NONE || (position as usize) < self.positions.len();
        if is_sound { Ok(()) } else { Err(InlineError::NoSuchPosition(position)) }
    }

    fn check_rows(&self, code_size: u64) -> Result<(), InlineError> {
        let mut last = 0;
        for &(offset, position) in &self.rows {
            if u64::from(offset) > code_size {
                return Err(InlineError::OutsideCode(offset));
            } else if offset < last {
                return Err(InlineError::Unordered(offset));
            }
            self.check_reference(position)?;
            last = offset;
        }
        Ok(())
    }

    fn check_positions(&self) -> Result<(), InlineError> {
        self.positions.iter().try_for_each(|&Position { caller, name, file, .. }| {
            let mut strings = [name].into_iter().chain((file != Position::NONE).then_some(file));
            match strings.find(|&index| index as usize >= self.strings.len()) {
                Some(missing) => Err(InlineError::NoSuchString(missing)),
                None => self.check_reference(caller),
            }
        })
    }

    /// Climbs from each position to one whose depth is known, so that none is visited twice.
    fn check_nesting(&self) -> Result<(), InlineError> {
        const UNKNOWN: u16 = 0;
        const ON_THE_WAY: u16 = u16::MAX;
        let (mut depths, mut way) = (vec![UNKNOWN; self.positions.len()], Vec::new());
        for mut next in 0..self.positions.len() as u32 {
            while let Some(depth @ &mut UNKNOWN) = depths.get_mut(next as usize) {
                *depth = ON_THE_WAY;
                way.push(next);
                next = self.positions[next as usize].caller;
            }
            let known = depths.get(next as usize).copied().unwrap_or(0);
            if known == ON_THE_WAY {
                return Err(InlineError::Cycle(next));
            } else if usize::from(known) + way.len() > Self::MAX_FRAMES {
                return Err(InlineError::TooDeep);
            }
            for (position, depth) in way.drain(..).rev().zip(known + 1..) {
                depths[position as usize] = depth;
            }
        }
        Ok(())
    }
}

/// A function, and the place in its source that is being run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct SourceFrame<'a> {
    /// The function's name. It need not be UTF-8.
    pub name: &'a [u8],
    /// The source file. It is empty if it is not known.
    pub file: &'a [u8],
    /// The line, from 1, or 0. In all but the innermost frame it is that of the call.
    pub line: u32,
    /// The column, or 0.
    pub column: u32,
    /// The line on which the function starts, or 0.
    pub first_line: u32,
}

/// The frames at one code offset, from the innermost out to the compiled function's own.
#[derive(Clone, Debug)]
pub struct InlineStack<'i, 'a> {
    inlines: &'i Inlines<'a>,
    next: u32,
}

impl<'a> Iterator for InlineStack<'_, 'a> {
    type Item = SourceFrame<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        let Position { caller, name, file, first_line, line, column } =
            *self.inlines.positions.get(self.next as usize)?;
        self.next = caller;
        let string = |index: u32| self.inlines.strings.get(index as usize).copied().unwrap_or_default();
        Some(SourceFrame { name: string(name), file: string(file), line, column, first_line })
    }
}
