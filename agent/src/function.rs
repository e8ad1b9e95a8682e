use crate::source::Lines;
use crate::{Error, Inline, Line, LineTable, Unwind};

/// perf keeps a function's size in an `int`, and all its records must stay under 4 GiB.
pub(crate) const MAX_SIZE: usize = 1 << 30;
pub(crate) const MAX_NAME: usize = 1 << 20;

/// A compiled function, described for [`Agent::log`](crate::Agent::log). Nothing stays borrowed after the call.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Function<'a> {
    pub(crate) name: &'a [u8],
    pub(crate) code: Code<'a>,
    pub(crate) address: u64,
    pub(crate) lines: Lines<'a>,
    pub(crate) inlines: &'a [Inline<'a>],
    pub(crate) first_line: u32,
    pub(crate) unwind: Unwind<'a>,
    pub(crate) is_bytecode: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Code<'a> {
    Borrowed(&'a [u8]),
    Unchecked { address: usize, size: usize },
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
        let (address, lines) = (address as u64, Lines::Rows(&[]));
        Self {
            name,
            code,
            address,
            lines,
            inlines: &[],
            first_line: 0,
            unwind: Unwind::None,
            is_bytecode: false,
        }
    }

    /// Says where the code runs, if it is read from a copy or through a second mapping.
    #[inline]
    pub fn at(self, address: u64) -> Self {
        Self { address, ..self }
    }

    /// Gives source lines in one file, as `(code offset, line)`. Rows that are out of order get sorted.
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

    /// Gives the calls that are inlined, each after the one that it is inside. The lines say which code is
    /// theirs, with [`Line::inside`].
    #[inline]
    pub fn inlines(self, inlines: &'a [Inline<'a>]) -> Self {
        Self { inlines, ..self }
    }

    /// Gives the line on which the function starts. It is logged only together with inlines.
    #[inline]
    pub fn first_line(self, first_line: u32) -> Self {
        Self { first_line, ..self }
    }

    /// Says how to get from the function to its caller. Without this, stacks may end here.
    #[inline]
    pub fn unwind(self, unwind: Unwind<'a>) -> Self {
        Self { unwind, ..self }
    }

    /// Says that the code is an interpreter's bytecode, for the frames of a [`Declaration`](crate::Declaration). Its
    /// lines go by offsets in bytes, and it needs no unwind info.
    #[inline]
    pub fn bytecode(self) -> Self {
        Self { is_bytecode: true, ..self }
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        match self.code {
            Code::Borrowed(code) => code.len(),
            Code::Unchecked { size, .. } => size,
        }
    }

    #[inline]
    pub(crate) fn id(&self, index: u64) -> FunctionId {
        FunctionId { index, address: self.address, size: self.size() as u64 }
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

/// A logged function and where it is, for [`Agent::moved`](crate::Agent::moved) and
/// [`Agent::freed`](crate::Agent::freed).
///
/// By default the agent keeps nothing for each function, so this holds all that they need. The default stands for a
/// function that was not logged, because logging was switched off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct FunctionId {
    pub(crate) index: u64,
    pub(crate) address: u64,
    pub(crate) size: u64,
}

impl FunctionId {
    /// The `code_index` of the function's records, counted from 1. It is 0 if the function is not in a dump.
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
