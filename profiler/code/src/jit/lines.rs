//! A function's source lines, with what producers get wrong about them put right.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use jitperf_genelf::Line;

use super::JitFunction;
use super::function::FunctionSource;
use crate::text::printable_bytes;

/// The source of the code from one offset up to the next row's.
pub(super) struct LineRow {
    offset: u32,
    file: Arc<str>,
    line: u32,
}

impl JitFunction {
    /// The function's source lines, in ascending order of code offset.
    pub fn lines(&self) -> Vec<Line<'_>> {
        match &self.source {
            FunctionSource::Dump(..) => self.logged_lines().unwrap_or_default(),
            FunctionSource::Interpreted(function) if !function.file.is_empty() => {
                let lines = (0..).zip(&function.lines);
                lines
                    .map(|(offset, &line)| Line { offset, file: Cow::Borrowed(&function.file), line })
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    fn logged_lines(&self) -> Option<Vec<Line<'_>>> {
        let (dump, _) = self.logged()?;
        let records = self.records()?;
        let info = records.debug?;
        let load = records.load;
        let start = load.code_addr.wrapping_add(dump.line_bias.load(Relaxed));
        let names_have_nuls = info.has_garbled_names();
        let names_are_garbled = names_have_nuls || info.entries().any(|entry| !is_file_name(entry.file));
        let substitute_file = if names_are_garbled { file_in_name(load.name) } else { None };

        let mut lines = Vec::new();
        for entry in info.entries() {
            let Some(offset) = entry.code_addr.checked_sub(start) else { continue };
            if offset >= load.code.len() as u64 {
                continue;
            }
            let file = match substitute_file {
                Some(file) => printable_bytes(file),
                None if names_have_nuls || entry.file.is_empty() => "[unknown]".into(),
                None => printable_bytes(entry.file),
            };
            lines.push(Line { offset: offset as u32, file, line: entry.line });
        }
        lines.sort_by_key(|line| line.offset);
        Some(lines)
    }

    /// The source file and the line of the code at an offset.
    pub fn line_at(&self, offset: u32) -> Option<(Arc<str>, u32)> {
        let rows = self.details().rows.get_or_init(|| self.line_rows());
        let row = rows[..rows.partition_point(|row| row.offset <= offset)].last()?;
        (row.line != 0).then(|| (Arc::clone(&row.file), row.line))
    }

    fn line_rows(&self) -> Vec<LineRow> {
        let lines = self.lines();
        let mut rows = Vec::with_capacity(lines.len());
        // Neighbouring rows share their file's name.
        for same_file in lines.chunk_by(|a, b| a.file == b.file) {
            let file = Arc::<str>::from(same_file[0].file.trim_start_matches("./"));
            for line in same_file {
                rows.push(LineRow { offset: line.offset, file: Arc::clone(&file), line: line.line });
            }
        }
        rows
    }
}

/// Whether a name is not empty, and is text that needs no escapes.
fn is_file_name(name: &[u8]) -> bool {
    !name.is_empty() && matches!(printable_bytes(name), Cow::Borrowed(_))
}

/// Node 20 writes stray memory for file names. Its function names end in ` FILE:LINE:COLUMN`, though.
fn file_in_name(name: &[u8]) -> Option<&[u8]> {
    let name = str::from_utf8(name).ok()?;
    // An absolute path may contain spaces.
    let space = name.find(" /").or_else(|| name.rfind(' '))?;
    let position = &name[space + 1..];
    let mut file = position;
    while let Some((rest, number)) = file.rsplit_once(':')
        && number.parse::<u32>().is_ok()
    {
        file = rest;
    }
    let has_line = file.len() < position.len();
    (has_line && !file.is_empty()).then_some(file.as_bytes())
}
