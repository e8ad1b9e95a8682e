//! Encodes a function's lines and inlines. A fault in them is noted, and costs no more than it must.

use std::collections::TryReserveError;

use jitdump_format::{DebugEntry, DebugInfoWriter, Endian, InlineTable, Inlines, Position};

use crate::function::{MAX_NAME, MAX_SIZE, has_nul};
use crate::platform::buffer::Buffer;
use crate::platform::stock_perf;
use crate::{Error, Function, Line};

/// Of the lines, and again of the inlines.
const MAX_BYTES: usize = MAX_SIZE / 4;
const NO_SUCH_INLINE: Error = Error::Invalid("a line is inside an inline that the function does not have");

/// Writes the record into the empty `records`, unless no line is sound.
pub(crate) fn write(
    records: &mut Buffer,
    encoder: &mut InlineEncoder,
    function: &Function<'_>,
    time: u64,
    for_stock_perf: bool,
    fault: &mut Option<Error>,
) {
    let (address, size) = (function.address, function.size() as u32);
    let mut has_inlines = !function.inlines.is_empty() && passes(encoder.begin(function), fault);
    let mut record = DebugInfoWriter::new(&mut *records, Endian::NATIVE, time, address);
    let (mut last, mut is_sorted, mut sound_file) = (None::<Line<'_>>, true, &[][..]);
    for index in 0..function.lines.len() {
        let row = function.lines.row(index);
        if row.offset > size {
            note(fault, Error::Invalid("a line's code offset lies beyond the end of the code"));
            continue;
        } else if record.size() + row.file.len() > MAX_BYTES {
            note(fault, Error::Invalid("the lines take more than 256 MiB"));
            return records.clear();
        } else if !std::ptr::eq(row.file, sound_file) && has_nul(row.file) {
            note(fault, Error::Invalid("a source file's name holds a NUL"));
            continue;
        }
        sound_file = row.file;
        record.entry(&entry(address, row));
        if has_inlines {
            has_inlines = passes(encoder.row(row), fault);
        } else if row.inside != 0 {
            note(fault, NO_SUCH_INLINE);
        }
        match last {
            Some(furthest) if row.offset < furthest.offset => is_sorted = false,
            _ => last = Some(row),
        }
    }
    let Some(last) = last else { return records.clear() };
    if !is_sorted {
        encoder.table.sort();
        if !passes(record.sort().map_err(no_memory), fault) {
            return records.clear();
        }
    }
    if let Some(row) = stock_perf::closing_line(last, size).filter(|_| for_stock_perf) {
        record.entry(&entry(address, row));
    }
    if has_inlines {
        record.inlines(address, &encoder.table);
    }
    record.finish();
}

#[inline(always)]
fn entry(address: u64, row: Line<'_>) -> DebugEntry<'_> {
    DebugEntry {
        code_addr: address + u64::from(row.offset),
        line: row.line,
        discrim: row.column,
        file: row.file,
    }
}

fn passes(result: Result<(), Error>, fault: &mut Option<Error>) -> bool {
    result.map_err(|error| note(fault, error)).is_ok()
}

fn no_memory(_: TryReserveError) -> Error {
    Error::NO_MEMORY
}

#[cold]
fn note(fault: &mut Option<Error>, error: Error) {
    fault.get_or_insert(error);
}

/// The function itself, or an inlined callee.
#[derive(Clone, Copy)]
struct Scope {
    /// The position of its call.
    caller: u32,
    name: u32,
    first_line: u32,
    frames: u32,
}

/// Buffers that are reused from call to call.
#[derive(Default)]
pub(crate) struct InlineEncoder {
    table: InlineTable,
    /// By the number that [`Line::inside`] takes.
    scopes: Vec<Scope>,
}

impl InlineEncoder {
    #[inline]
    pub(crate) fn is_large(&self) -> bool {
        self.scopes.capacity() > 1 << 14
    }

    #[inline(never)]
    fn begin(&mut self, function: &Function<'_>) -> Result<(), Error> {
        self.table.clear();
        self.scopes.clear();
        self.scopes.try_reserve(function.inlines.len() + 1).map_err(no_memory)?;
        let name = self.table.string(function.name).map_err(no_memory)?;
        self.scopes.push(Scope { caller: Position::NONE, name, first_line: function.first_line, frames: 1 });
        for inline in function.inlines {
            let outer = *self.scopes.get(inline.call.inside as usize).ok_or(Error::Invalid(
                "an inline is inside itself, a later one, or one that the function does not have",
            ))?;
            if outer.frames as usize == Inlines::MAX_FRAMES {
                return Err(Error::Invalid("the inlines nest more than 255 deep"));
            } else if inline.name.len().max(inline.call.file.len()) > MAX_NAME {
                return Err(Error::Invalid("an inline's name or file is longer than 1 MiB"));
            } else if has_nul(inline.name) || has_nul(inline.call.file) {
                return Err(Error::Invalid("an inline's name or file holds a NUL"));
            }
            let (name, caller) =
                (self.table.string(inline.name).map_err(no_memory)?, self.position(outer, inline.call)?);
            self.scopes.push(Scope { caller, name, first_line: inline.first_line, frames: outer.frames + 1 });
        }
        Ok(())
    }

    #[inline(never)]
    fn row(&mut self, row: Line<'_>) -> Result<(), Error> {
        let scope = *self.scopes.get(row.inside as usize).ok_or(NO_SUCH_INLINE)?;
        let position = self.position(scope, row)?;
        self.table.row(row.offset, position).map_err(no_memory)
    }

    fn position(&mut self, scope: Scope, Line { file, line, column, .. }: Line<'_>) -> Result<u32, Error> {
        if self.table.size() > MAX_BYTES {
            return Err(Error::Invalid("the inlines take more than 256 MiB"));
        }
        let (Scope { caller, name, first_line, .. }, file) =
            (scope, self.table.string(file).map_err(no_memory)?);
        self.table.position(Position { caller, name, file, first_line, line, column }).map_err(no_memory)
    }
}
