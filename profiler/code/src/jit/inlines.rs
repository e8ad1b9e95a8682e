//! A function's inlined calls.

use std::sync::Arc;

use jitdump_format::{InlineError, Inlines, SourceFrame};
use rustc_hash::FxHashMap;

use super::Function;
use crate::Symbol;
use crate::text::{demangle, printable_bytes};

/// Each code offset at which the frames change, with the frames from there on, innermost first.
pub(super) type InlineRows = Vec<(u32, Vec<Symbol>)>;

impl Function {
    /// `None` if the producer gave none.
    fn read_inlines(&self) -> Option<Result<Inlines<'_>, InlineError>> {
        let records = self.records()?;
        Some(records.inlines.or_else(|| records.debug?.inline_info())?.read(self.size.into()))
    }

    /// Why its inline data cannot be used, and where that is in the dump.
    pub fn inline_fault(&self) -> Option<(u64, InlineError)> {
        let (error, (_, logged)) = (self.read_inlines()?.err()?, self.logged()?);
        Some((logged.inlines.or(logged.debug)?.get(), error))
    }

    pub fn has_inlines(&self) -> bool {
        self.read_inlines().is_some_and(|inlines| inlines.is_ok())
    }

    /// Its lines and inlined calls, for an ELF file.
    pub fn inlines(&self) -> Option<jitperf_genelf::Inlines<'_>> {
        let (read, mut tree) = (self.read_inlines()?.ok()?, jitperf_genelf::Inlines::default());
        for (offset, frames) in read.rows() {
            let frames = frames.map(|SourceFrame { name, file, line, column, first_line, .. }| {
                let file = if file.is_empty() { b"[unknown]" } else { file };
                jitperf_genelf::SourceFrame::new(printable_bytes(name), printable_bytes(file), line)
                    .column(column)
                    .first_line(first_line)
            });
            tree.push(offset, frames);
        }
        Some(tree)
    }

    /// `None` if it has no inline data that can be used.
    pub(super) fn inlined_frames_at(&self, offset: u32) -> Option<&[Symbol]> {
        let rows = self.details().inline_rows.get_or_init(|| self.inline_rows()).as_ref()?;
        Some(rows[..rows.partition_point(|row| row.0 <= offset)].last().map_or(&[], |row| &row.1))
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
        let inlines = self.read_inlines()?.ok()?;
        Some(inlines.rows().map(|(offset, frames)| (offset, frames.map(&mut symbol).collect())).collect())
    }
}
