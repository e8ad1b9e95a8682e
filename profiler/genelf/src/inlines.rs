//! A function's inlined calls, as a tree.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::Line;

/// A function, and the place in its source that is being run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SourceFrame<'a> {
    pub(crate) name: Cow<'a, str>,
    pub(crate) place: Place<'a>,
    pub(crate) first_line: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Place<'a> {
    pub(crate) file: Cow<'a, str>,
    pub(crate) line: u32,
    pub(crate) column: u32,
}

impl<'a> SourceFrame<'a> {
    /// In all but the innermost frame, the line is that of the call.
    pub fn new(name: impl Into<Cow<'a, str>>, file: impl Into<Cow<'a, str>>, line: u32) -> Self {
        Self { name: name.into(), place: Place { file: file.into(), line, column: 0 }, first_line: 0 }
    }

    /// Adds a column, counted from 1.
    #[must_use]
    pub fn column(self, column: u32) -> Self {
        Self { place: Place { column, ..self.place }, ..self }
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
    /// An earlier call, or none for the function itself.
    pub(crate) inside: Option<usize>,
    pub(crate) place: Place<'a>,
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
pub struct Inlines<'a> {
    /// The innermost lines.
    pub(crate) lines: Vec<Line<'a>>,
    /// For each line, the call that it is inside.
    pub(crate) inside: Vec<Option<usize>>,
    pub(crate) calls: Vec<Call<'a>>,
    known: HashMap<Call<'a>, usize>,
}

impl<'a> Inlines<'a> {
    /// How many frames of a stack are kept, from the outermost.
    pub const MAX_FRAMES: usize = 256;

    /// Gives the frames of the code from `offset` up to the next larger one that is pushed.
    ///
    /// They go from the innermost out to the function's own, which always has the function's name. With no
    /// frames, the code is the function's own and has no line.
    pub fn push(&mut self, offset: u32, frames: impl IntoIterator<Item = SourceFrame<'a>>) {
        let frames: Vec<_> = frames.into_iter().collect();
        let mut inwards = frames.into_iter().rev().take(Self::MAX_FRAMES);
        let (mut place, mut inside) = (inwards.next().unwrap_or_default().place, None);
        for frame in inwards {
            let callee =
                Callee { name: frame.name, file: frame.place.file.clone(), first_line: frame.first_line };
            let call = self.known.entry(Call { inside, place, callee }).or_insert_with_key(|call| {
                self.calls.push(call.clone());
                self.calls.len() - 1
            });
            (place, inside) = (frame.place, Some(*call));
        }
        self.lines.push(Line { offset, file: place.file, line: place.line });
        self.inside.push(inside);
    }

    /// For each call, the stretches of the code that lie inside it, in ascending order.
    pub(crate) fn stretches(&self, code_size: u64) -> Vec<Vec<(u64, u64)>> {
        let starts = self.lines.iter().map(|line| u64::from(line.offset).min(code_size));
        let mut rows: Vec<_> = starts.zip(&self.inside).chain([(code_size, &None)]).collect();
        rows.sort_by_key(|&(start, _)| start);
        let mut stretches = vec![Vec::new(); self.calls.len()];
        for pair in rows.windows(2).filter(|pair| pair[0].0 < pair[1].0) {
            let ((start, &innermost), (end, _)) = (pair[0], pair[1]);
            for call in std::iter::successors(innermost, |&call| self.calls[call].inside) {
                match stretches[call].last_mut() {
                    Some((_, last_end)) if *last_end == start => *last_end = end,
                    _ => stretches[call].push((start, end)),
                }
            }
        }
        stretches
    }
}
