//! Where in the source a function's code comes from.

use std::fmt;

#[derive(Clone, Copy)]
pub(crate) enum Lines<'a> {
    OneFile(&'a [u8], &'a [(u32, u32)]),
    Rows(&'a [Line<'a>]),
    Table(&'a dyn LineTable),
}

impl<'a> Lines<'a> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        match *self {
            Self::OneFile(_, rows) => rows.len(),
            Self::Rows(rows) => rows.len(),
            Self::Table(table) => table.count(),
        }
    }

    #[inline]
    pub(crate) fn row(&self, index: usize) -> Line<'a> {
        match *self {
            Self::OneFile(file, rows) => Line::new(rows[index].0, file, rows[index].1),
            Self::Rows(rows) => rows[index],
            Self::Table(table) => table.row(index),
        }
    }
}

impl fmt::Debug for Lines<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries((0..self.len()).map(|index| self.row(index))).finish()
    }
}

/// Source lines in a form of the JIT's own, which the agent reads without a copy.
pub trait LineTable {
    /// How many rows there are.
    fn count(&self) -> usize;

    /// The row at `index`. Rows are asked for in order, while the agent's lock is held.
    fn row(&self, index: usize) -> Line<'_>;
}

/// The source of the code from one offset up to the next row's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line<'a> {
    pub(crate) offset: u32,
    pub(crate) file: &'a [u8],
    pub(crate) line: u32,
    pub(crate) column: u32,
    pub(crate) inside: u32,
}

impl<'a> Line<'a> {
    /// A row with no column. Lines count from 1.
    #[inline]
    pub fn new(offset: u32, file: &'a (impl AsRef<[u8]> + ?Sized), line: u32) -> Self {
        Self { offset, file: file.as_ref(), line, column: 0, inside: 0 }
    }

    /// Adds a column, counted from 1.
    #[inline]
    #[must_use]
    pub fn column(self, column: u32) -> Self {
        Self { column, ..self }
    }

    /// Says that the line is one of an inlined callee. The function's [`Inline`]s are numbered from 1, and 0
    /// stands for the function itself.
    #[inline]
    #[must_use]
    pub fn inside(self, inline: u32) -> Self {
        Self { inside: inline, ..self }
    }
}

/// A call that the JIT has inlined, for [`Function::inlines`](crate::Function::inlines).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Inline<'a> {
    pub(crate) name: &'a [u8],
    pub(crate) first_line: u32,
    pub(crate) call: Line<'a>,
}

impl<'a> Inline<'a> {
    /// A call of `name`, which stands at this file and line. Give the name that the callee has when it is logged
    /// by itself, so that its time adds up.
    #[inline]
    pub fn new(
        name: &'a (impl AsRef<[u8]> + ?Sized),
        call_file: &'a (impl AsRef<[u8]> + ?Sized),
        call_line: u32,
    ) -> Self {
        Self { name: name.as_ref(), first_line: 0, call: Line::new(0, call_file, call_line) }
    }

    /// Adds the column of the call, counted from 1.
    #[inline]
    pub fn column(self, column: u32) -> Self {
        Self { call: self.call.column(column), ..self }
    }

    /// Adds the line on which the callee starts.
    #[inline]
    pub fn first_line(self, first_line: u32) -> Self {
        Self { first_line, ..self }
    }

    /// Says that the call stands in the callee of an earlier inline, by its number as for [`Line::inside`].
    #[inline]
    pub fn inside(self, inline: u32) -> Self {
        Self { call: self.call.inside(inline), ..self }
    }
}
