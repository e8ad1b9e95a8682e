//! A function's inlined calls.

use std::sync::Arc;

use jitdump_format::{InlineError, Inlines, SourceFrame};
use rustc_hash::FxHashMap;

use super::Function;
use crate::Symbol;
use crate::text::{demangle, printable_bytes};

/// The source frames at each code offset. A large method has thousands of rows, and most share their callers.
#[derive(Default)]
pub(super) struct InlineRows {
    /// Each offset at which the frames change, with the innermost frame from there on.
    rows: Vec<(u32, Option<u32>)>,
    /// Each frame, with its caller. Both lists have indices into this one.
    frames: Vec<(Symbol, Option<u32>)>,
}

impl Function {
    /// `None` if the producer gave none.
    fn read_inlines(&self) -> Option<Result<Inlines<'_>, InlineError>> {
        let records = self.records()?;
        Some(records.inlines.or_else(|| records.debug?.inline_info())?.read(self.size.into()))
    }

    /// Why its inline data cannot be used, and where that is in the dump.
    pub fn inline_fault(&self) -> Option<(u64, InlineError)> {
        let (error, (_, logged)) = (self.read_inlines()?.err()?, self.logged()?);
        let companions = logged.companions();
        Some((companions.inlines.or(companions.debug)?.get(), error))
    }

    pub fn has_inlines(&self) -> bool {
        self.read_inlines().is_some_and(|inlines| inlines.is_ok())
    }

    /// Its lines and inlined calls, for an ELF file.
    pub fn inlines(&self) -> Option<jitperf_genelf::InlineTree<'_>> {
        let (read, mut tree) = (self.read_inlines()?.ok()?, jitperf_genelf::InlineTree::default());
        for (offset, frames) in read.rows() {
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

    /// Innermost first. `None` if it has no inline data that can be used.
    pub(super) fn inlined_frames_at(&self, offset: u32) -> Option<Vec<Symbol>> {
        let InlineRows { rows, frames } =
            self.details().inline_rows.get_or_init(|| self.inline_rows()).as_ref()?;
        let mut next = rows[..rows.partition_point(|row| row.0 <= offset)].last().and_then(|row| row.1);
        let mut found = Vec::new();
        while let Some((symbol, caller)) = next.map(|index| &frames[index as usize]) {
            found.push(symbol.clone());
            next = *caller;
        }
        Some(found)
    }

    fn inline_rows(&self) -> Option<InlineRows> {
        let (mut names, mut files) = <(FxHashMap<_, Arc<str>>, FxHashMap<_, Arc<str>>)>::default();
        let mut symbol = |SourceFrame { name, file, line, column, .. }| {
            let name = names.entry(name.as_ptr()).or_insert_with(|| demangle(&printable_bytes(name)).into());
            let source = (line != 0 && !file.is_empty()).then(|| {
                let text = || printable_bytes(file).trim_start_matches("./").into();
                (Arc::clone(files.entry(file.as_ptr()).or_insert_with(text)), line)
            });
            Symbol { function: (!name.is_empty()).then(|| Arc::clone(name)), source, column }
        };
        let (mut table, mut known) = (InlineRows::default(), FxHashMap::default());
        for (offset, frames) in self.read_inlines()?.ok()?.rows() {
            let mut caller = None;
            for frame in Vec::from_iter(frames).into_iter().rev() {
                let key = (caller, frame.name.as_ptr(), frame.file.as_ptr(), frame.line, frame.column);
                caller = Some(*known.entry(key).or_insert_with(|| {
                    table.frames.push((symbol(frame), caller));
                    table.frames.len() as u32 - 1
                }));
            }
            table.rows.push((offset, caller));
        }
        table.rows.shrink_to_fit();
        table.frames.shrink_to_fit();
        Some(table)
    }
}
