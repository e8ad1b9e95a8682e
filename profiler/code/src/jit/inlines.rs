//! A function's inlined calls.

use std::sync::Arc;

use jitdump_format::{InlineError, Inlines, SourceFrame};
use rustc_hash::FxHashMap;

use super::JitFunction;
use crate::Symbol;
use crate::text::{demangle, printable_bytes};

/// The source frames at each code offset. A large method has thousands of rows, and most share their callers.
#[derive(Default)]
pub(super) struct InlineRows {
    /// In ascending order of offset.
    rows: Vec<InlineRow>,
    frames: Vec<FrameNode>,
}

/// An index into [`InlineRows::frames`].
type FrameIndex = u32;

/// The frames from one code offset up to the next row's.
struct InlineRow {
    offset: u32,
    innermost: Option<FrameIndex>,
}

struct FrameNode {
    symbol: Symbol,
    caller: Option<FrameIndex>,
}

/// What makes two frames the same. The inline data holds each string once, so a string's address identifies it.
#[derive(PartialEq, Eq, Hash)]
struct FrameKey {
    caller: Option<FrameIndex>,
    name: *const u8,
    file: *const u8,
    line: u32,
    column: u32,
}

/// The printable form of each string in the inline data, by the string's address.
#[derive(Default)]
struct InlineStrings {
    names: FxHashMap<*const u8, Arc<str>>,
    files: FxHashMap<*const u8, Arc<str>>,
}

impl InlineStrings {
    fn symbol_of(&mut self, frame: &SourceFrame<'_>) -> Symbol {
        let mut symbol = Symbol { column: frame.column, ..Symbol::default() };
        let name = self
            .names
            .entry(frame.name.as_ptr())
            .or_insert_with(|| demangle(&printable_bytes(frame.name)).into());
        if !name.is_empty() {
            symbol.function = Some(Arc::clone(name));
        }
        if frame.line != 0 && !frame.file.is_empty() {
            let printable_file = || printable_bytes(frame.file).trim_start_matches("./").into();
            let file = self.files.entry(frame.file.as_ptr()).or_insert_with(printable_file);
            symbol.source = Some((Arc::clone(file), frame.line));
        }
        symbol
    }
}

impl JitFunction {
    /// Parses the inline data, from its own record or from inside the debug record. `None` if the producer gave none.
    fn read_inlines(&self) -> Option<Result<Inlines<'_>, InlineError>> {
        let records = self.records()?;
        let info = records.inlines.or_else(|| records.debug?.inline_info())?;
        Some(info.read(self.size.into()))
    }

    /// If the function has inline data that cannot be used, the data's offset in the dump and the reason.
    pub fn inline_fault(&self) -> Option<(u64, InlineError)> {
        let error = self.read_inlines()?.err()?;
        let (_, logged) = self.logged()?;
        let companions = logged.companions();
        Some((companions.inlines.or(companions.debug)?.get(), error))
    }

    /// Whether the function has inline data that can be used.
    pub fn has_inlines(&self) -> bool {
        self.read_inlines().is_some_and(|inlines| inlines.is_ok())
    }

    /// The function's lines and inlined calls, for an ELF file.
    pub fn inlines(&self) -> Option<jitperf_genelf::InlineTree<'_>> {
        let inlines = self.read_inlines()?.ok()?;
        let mut tree = jitperf_genelf::InlineTree::default();
        for (offset, frames) in inlines.rows() {
            let frames = frames.map(|SourceFrame { name, file, line, column, first_line, .. }| {
                let file = if file.is_empty() { b"[unknown]" } else { file };
                jitperf_genelf::InlineFrame::new(printable_bytes(name), printable_bytes(file), line)
                    .column(column)
                    .first_line(first_line)
            });
            tree.push(offset, frames);
        }
        Some(tree)
    }

    /// The frames at an offset, innermost first. `None` if the function has no inline data that can be used.
    pub(super) fn inlined_frames_at(&self, offset: u32) -> Option<Vec<Symbol>> {
        let InlineRows { rows, frames } =
            self.details().inline_rows.get_or_init(|| self.inline_rows()).as_ref()?;
        let row = rows[..rows.partition_point(|row| row.offset <= offset)].last();
        let mut next = row.and_then(|row| row.innermost);
        let mut found = Vec::new();
        while let Some(index) = next {
            let frame = &frames[index as usize];
            found.push(frame.symbol.clone());
            next = frame.caller;
        }
        Some(found)
    }

    fn inline_rows(&self) -> Option<InlineRows> {
        let inlines = self.read_inlines()?.ok()?;
        let mut table = InlineRows::default();
        let mut strings = InlineStrings::default();
        let mut known = FxHashMap::default();
        for (offset, frames) in inlines.rows() {
            // A frame refers to its caller, so the outermost frame is added first.
            let mut caller = None;
            for frame in Vec::from_iter(frames).iter().rev() {
                let key = FrameKey {
                    caller,
                    name: frame.name.as_ptr(),
                    file: frame.file.as_ptr(),
                    line: frame.line,
                    column: frame.column,
                };
                let index = *known.entry(key).or_insert_with(|| {
                    table.frames.push(FrameNode { symbol: strings.symbol_of(frame), caller });
                    table.frames.len() as FrameIndex - 1
                });
                caller = Some(index);
            }
            table.rows.push(InlineRow { offset, innermost: caller });
        }
        table.rows.shrink_to_fit();
        table.frames.shrink_to_fit();
        Some(table)
    }
}
