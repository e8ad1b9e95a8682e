use std::fmt;

use crate::{Error, Unwind};

/// perf keeps a function's size in an `int`, and all its records must stay under 4 GiB.
pub(crate) const MAX_SIZE: usize = 1 << 30;
const MAX_NAME: usize = 1 << 20;

/// A compiled function, described for [`Agent::log`](crate::Agent::log). Nothing of it is kept after the call.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Function<'a> {
    pub(crate) name: &'a [u8],
    pub(crate) code: Code<'a>,
    pub(crate) address: u64,
    pub(crate) lines: Lines<'a>,
    pub(crate) unwind: Unwind<'a>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Code<'a> {
    Borrowed(&'a [u8]),
    Unchecked { address: usize, size: usize },
}

#[derive(Clone, Copy)]
pub(crate) enum Lines<'a> {
    OneFile(&'a [u8], &'a [(u32, u32)]),
    Rows(&'a [Line<'a>]),
    Table(&'a dyn LineTable),
}

impl<'a> Function<'a> {
    /// A function whose code runs where `code` lies. The name need not be UTF-8, but holds no NUL.
    #[inline]
    pub fn new(name: &'a (impl AsRef<[u8]> + ?Sized), code: &'a [u8]) -> Self {
        Self::with_code(name.as_ref(), Code::Borrowed(code), code.as_ptr().addr())
    }

    /// A function whose code is copied by the kernel, so that a bad range gives [`Error::Unreadable`] and not
    /// a crash. That costs a system call.
    #[inline]
    pub fn checked(name: &'a (impl AsRef<[u8]> + ?Sized), address: usize, size: usize) -> Self {
        Self::with_code(name.as_ref(), Code::Unchecked { address, size }, address)
    }

    #[inline]
    fn with_code(name: &'a [u8], code: Code<'a>, address: usize) -> Self {
        Self { name, code, address: address as u64, lines: Lines::Rows(&[]), unwind: Unwind::None }
    }

    /// Says where the code runs, if it is read from a copy or through a second mapping.
    #[inline]
    pub fn at(self, address: u64) -> Self {
        Self { address, ..self }
    }

    /// Gives source lines in one file, as `(code offset, line)`. Offsets may repeat, but not decrease.
    #[inline]
    pub fn lines(self, file: &'a (impl AsRef<[u8]> + ?Sized), rows: &'a [(u32, u32)]) -> Self {
        Self { lines: Lines::OneFile(file.as_ref(), rows), ..self }
    }

    /// Gives source lines that each have their own file.
    #[inline]
    pub fn line_rows(self, rows: &'a [Line<'a>]) -> Self {
        Self { lines: Lines::Rows(rows), ..self }
    }

    /// Gives source lines straight from a table of the JIT's own.
    #[inline]
    pub fn line_table(self, table: &'a dyn LineTable) -> Self {
        Self { lines: Lines::Table(table), ..self }
    }

    /// Says how to get from the function to its caller. Without this, stacks may end here.
    #[inline]
    pub fn unwind(self, unwind: Unwind<'a>) -> Self {
        Self { unwind, ..self }
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        match self.code {
            Code::Borrowed(code) => code.len(),
            Code::Unchecked { size, .. } => size,
        }
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.size() == 0 {
            Err(Error::Invalid("the code is empty"))
        } else if self.size() > MAX_SIZE {
            Err(Error::Invalid("the code is larger than 1 GiB"))
        } else if self.name.len() > MAX_NAME {
            Err(Error::Invalid("the name is longer than 1 MiB"))
        } else if has_nul(self.name) {
            Err(Error::Invalid("the name holds a NUL"))
        } else {
            check_range(self.address, self.size() as u32)
        }
    }
}

#[inline]
pub(crate) fn check_range(address: u64, size: u32) -> Result<(), Error> {
    match usize::try_from(address).ok().and_then(|start| start.checked_add(size as usize)) {
        _ if address == 0 => Err(Error::Invalid("the code's address is null")),
        None => Err(Error::Invalid("the code runs past the end of the address space")),
        Some(_) => Ok(()),
    }
}

#[inline]
pub(crate) fn has_nul(text: &[u8]) -> bool {
    memchr::memchr(0, text).is_some()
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
}

impl<'a> Line<'a> {
    /// A row with no column. Lines count from 1.
    #[inline]
    pub fn new(offset: u32, file: &'a (impl AsRef<[u8]> + ?Sized), line: u32) -> Self {
        Self { offset, file: file.as_ref(), line, column: 0 }
    }

    /// Adds a column, counted from 1.
    #[inline]
    #[must_use]
    pub fn column(self, column: u32) -> Self {
        Self { column, ..self }
    }
}

/// A logged function and where it is, for [`Agent::moved`](crate::Agent::moved).
///
/// The agent keeps nothing for each function, so this holds all that a move needs. The default stands for a
/// function that was not logged, because logging was switched off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct FunctionId {
    pub(crate) index: u64,
    pub(crate) address: u64,
    pub(crate) size: u64,
}

impl FunctionId {
    /// The `code_index` of the function's records, counted from 1. It is 0 if the function was not logged.
    pub fn index(self) -> u64 {
        self.index
    }

    /// Where the code runs.
    pub fn address(self) -> u64 {
        self.address
    }

    /// The size of the code in bytes.
    pub fn size(self) -> u64 {
        self.size
    }
}
