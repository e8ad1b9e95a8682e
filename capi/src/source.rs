//! From the header's lines, positions and inlines to the agent's.
//!
//! Each `unsafe` function here needs its array to be null or as long as it is said to be, and each name in it to
//! be null or a string.

use std::ffi::c_char;

use jitperf_agent::{Error, Inline, Line, LineTable};

use crate::argument::{array, string};

/// `jitperf_line`.
#[repr(C)]
pub(crate) struct CLine {
    offset: u32,
    line: u32,
    column: u32,
    file: *const c_char,
}

/// `jitperf_position`.
#[repr(C)]
pub(crate) struct CPosition {
    offset: u32,
    line: u32,
    column: u32,
    inside: u32,
    file: *const c_char,
}

/// `jitperf_inline`.
#[repr(C)]
pub(crate) struct CInline {
    name: *const c_char,
    call_file: *const c_char,
    call_line: u32,
    call_column: u32,
    inside: u32,
    first_line: u32,
}

/// Lines or positions, and the file of those that have none.
#[derive(Default)]
pub(crate) struct Rows<'a> {
    lines: &'a [CLine],
    positions: &'a [CPosition],
    file: &'a [u8],
}

impl<'a> Rows<'a> {
    #[inline]
    pub(crate) unsafe fn of_lines(
        start: *const CLine,
        count: usize,
        file: Option<&'a [u8]>,
    ) -> Result<Self, Error> {
        // SAFETY: the caller's promise.
        let lines = unsafe { array(start, count, "lines is null, or line_count is too large") }?;
        Ok(Self { lines, positions: &[], file: fallback(file, lines.iter().map(|row| row.file))? })
    }

    pub(crate) unsafe fn of_positions(
        start: *const CPosition,
        count: usize,
        file: Option<&'a [u8]>,
    ) -> Result<Self, Error> {
        // SAFETY: the caller's promise.
        let positions = unsafe { array(start, count, "positions is null, or position_count is too large") }?;
        Ok(Self { lines: &[], positions, file: fallback(file, positions.iter().map(|row| row.file))? })
    }
}

#[inline]
fn fallback(file: Option<&[u8]>, mut own_files: impl Iterator<Item = *const c_char>) -> Result<&[u8], Error> {
    if file.is_none() && own_files.any(<*const _>::is_null) {
        return Err(Error::Invalid("a line has no file, and neither has the function"));
    }
    Ok(file.unwrap_or_default())
}

impl LineTable for Rows<'_> {
    fn count(&self) -> usize {
        self.lines.len() + self.positions.len()
    }

    fn row(&self, index: usize) -> Line<'_> {
        let CPosition { offset, line, column, inside, file } = match self.lines.get(index) {
            Some(&CLine { offset, line, column, file }) => {
                CPosition { offset, line, column, inside: 0, file }
            }
            None => CPosition { ..self.positions[index] },
        };
        // SAFETY: the promise made to the constructor.
        Line::new(offset, unsafe { string(file) }.unwrap_or(self.file), line).column(column).inside(inside)
    }
}

pub(crate) unsafe fn inlines(
    start: *const CInline,
    count: usize,
    file: Option<&[u8]>,
) -> Result<Vec<Inline<'_>>, Error> {
    // SAFETY: the caller's promise.
    let given = unsafe { array(start, count, "inlines is null, or inline_count is too large") }?;
    let mut inlines = Vec::new();
    inlines.try_reserve_exact(count).map_err(|_| Error::Exhausted(libc::ENOMEM))?;
    for call in given {
        // SAFETY: the caller's promise.
        let (name, call_file) = unsafe { (string(call.name), string(call.call_file).or(file)) };
        let name = name.ok_or(Error::Invalid("an inline's name is null"))?;
        let call_file =
            call_file.ok_or(Error::Invalid("an inline has no file, and neither has the function"))?;
        let inline = Inline::new(name, call_file, call.call_line).column(call.call_column);
        inlines.push(inline.inside(call.inside).first_line(call.first_line));
    }
    Ok(inlines)
}
