//! A function's inlined calls, as a tree.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use crate::Line;

/// A function, and the place in its source that is being run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct InlineFrame<'a> {
    pub(crate) name: Cow<'a, str>,
    pub(crate) position: SourcePosition<'a>,
    pub(crate) first_line: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct SourcePosition<'a> {
    pub(crate) file: Cow<'a, str>,
    pub(crate) line: u32,
    pub(crate) column: u32,
}

impl<'a> InlineFrame<'a> {
    /// In all but the innermost frame, the line is that of the call.
    pub fn new(name: impl Into<Cow<'a, str>>, file: impl Into<Cow<'a, str>>, line: u32) -> Self {
        Self {
            name: name.into(),
            position: SourcePosition { file: file.into(), line, column: 0 },
            first_line: 0,
        }
    }

    /// Adds a column, counted from 1.
    #[must_use]
    pub fn column(self, column: u32) -> Self {
        Self { position: SourcePosition { column, ..self.position }, ..self }
    }

    /// Adds the line on which the function starts.
    #[must_use]
    pub fn first_line(self, first_line: u32) -> Self {
        Self { first_line, ..self }
    }
}

/// One inlined call.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Call<'a> {
    /// The index of the call that this one is inlined into, or `None` if the function itself makes it.
    pub(crate) inside: Option<usize>,
    pub(crate) position: SourcePosition<'a>,
    pub(crate) callee: Callee<'a>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Callee<'a> {
    pub(crate) name: Cow<'a, str>,
    pub(crate) file: Cow<'a, str>,
    pub(crate) first_line: u32,
}

/// The source frames of a function's code, by offset.
#[derive(Clone, Debug, Default)]
pub struct InlineTree<'a> {
    /// The line of the innermost frame at each offset.
    pub(crate) lines: Vec<Line<'a>>,
    /// For each line, the index of the innermost call that it is inside.
    pub(crate) inside: Vec<Option<usize>>,
    pub(crate) calls: Vec<Call<'a>>,
    /// The index of each call in `calls`.
    indices: HashMap<Call<'a>, usize>,
}

impl<'a> InlineTree<'a> {
    /// How many frames of a stack are kept, from the outermost.
    pub const MAX_FRAMES: usize = 256;

    /// Gives the frames of the code from `offset` up to the next larger offset that is pushed.
    ///
    /// The frames go from the innermost out to the function's own, which always has the function's name. With no
    /// frames, the code is the function's own and has no line.
    pub fn push(&mut self, offset: u32, frames: impl IntoIterator<Item = InlineFrame<'a>>) {
        let frames: Vec<_> = frames.into_iter().collect();
        let mut inwards = frames.into_iter().rev().take(Self::MAX_FRAMES);
        // The outermost frame is the function's own, so it is no inlined call.
        let mut position = inwards.next().unwrap_or_default().position;
        let mut inside = None;
        for frame in inwards {
            let callee =
                Callee { name: frame.name, file: frame.position.file.clone(), first_line: frame.first_line };
            inside = Some(self.index_of(Call { inside, position, callee }));
            position = frame.position;
        }
        self.lines.push(Line { offset, file: position.file, line: position.line });
        self.inside.push(inside);
    }

    /// Adds the call, unless it is known already.
    fn index_of(&mut self, call: Call<'a>) -> usize {
        *self.indices.entry(call).or_insert_with_key(|call| {
            self.calls.push(call.clone());
            self.calls.len() - 1
        })
    }

    /// For each call, the ranges of the code that lie inside it, in ascending order.
    pub(crate) fn code_of_calls(&self, code_size: u64) -> Vec<Vec<Range<u64>>> {
        let starts = self.lines.iter().map(|line| u64::from(line.offset).min(code_size));
        // A last row marks the end of the code.
        let mut rows: Vec<_> = starts.zip(self.inside.iter().copied()).chain([(code_size, None)]).collect();
        rows.sort_by_key(|&(start, _)| start);
        let mut ranges = vec![Vec::<Range<u64>>::new(); self.calls.len()];
        for pair in rows.windows(2) {
            let (start, innermost) = pair[0];
            let (end, _) = pair[1];
            if start == end {
                continue;
            }
            for call in std::iter::successors(innermost, |&call| self.calls[call].inside) {
                match ranges[call].last_mut() {
                    Some(last) if last.end == start => last.end = end,
                    _ => ranges[call].push(start..end),
                }
            }
        }
        ranges
    }
}
