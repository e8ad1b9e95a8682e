//! A function's source lines, with what producers get wrong about them put right.

use std::borrow::Cow;

use jitdump_format::{DebugInfo, Load, Record};
use jitperf_genelf::Line;

use super::DumpFile;
use crate::Finding;
use crate::text::printable_bytes;

/// Old perfs put code at this offset in their ELF files and left it to producers to add it to line
/// addresses. V8, Dart and LLVM still do.
const OLD_TEXT_OFFSET: u64 = 0x40;
/// How many functions are enough to tell whether a dump adds it.
const WITNESSES: usize = 2000;

impl DumpFile {
    fn debug_info(&self, function: u32) -> Option<(DebugInfo<'_>, Load<'_>)> {
        match self.record(self.functions[function as usize].debug?.get())? {
            Record::DebugInfo(info) => Some((info, self.load(function)?)),
            _ => None,
        }
    }

    /// Decides, for the dump as a whole, whether line addresses are too high.
    pub(super) fn inspect_lines(&mut self) {
        let (mut too_low_for_bias, mut beyond_code, mut starts_at_bias) = (0, 0, 0);
        let mut first_record = None;
        let with_lines =
            (0..self.function_count()).filter_map(|function| Some((function, self.debug_info(function)?)));
        for (function, (info, load)) in with_lines.take(WITNESSES) {
            first_record = first_record.or(self.functions[function as usize].debug);
            let size = load.code.len() as u64;
            let offsets = info.entries().map(|entry| entry.code_addr.wrapping_sub(load.code_addr));
            let offsets = offsets.filter(|&offset| offset <= size + OLD_TEXT_OFFSET);
            match (offsets.clone().min(), offsets.max()) {
                (Some(..OLD_TEXT_OFFSET), _) => too_low_for_bias += 1,
                (_, Some(last)) if last > size || size <= OLD_TEXT_OFFSET => beyond_code += 1,
                (Some(OLD_TEXT_OFFSET), _) => starts_at_bias += 1,
                _ => {}
            }
        }
        if let Some(record) = first_record
            && (beyond_code > too_low_for_bias || (too_low_for_bias == 0 && starts_at_bias > 0))
        {
            self.line_bias = OLD_TEXT_OFFSET;
            let cause = "the addresses of source lines are 0x40 too high";
            let remedy = "none is needed for jitperf; `perf inject --jit` would show wrong lines";
            self.findings.push(Finding::quirk(&self.path, cause, remedy).at(record.get()));
        }
    }

    /// In ascending order of offset.
    pub(crate) fn lines(&self, function: u32) -> Vec<Line<'_>> {
        let Some((info, load)) = self.debug_info(function) else { return Vec::new() };
        let start = load.code_addr.wrapping_add(self.line_bias);
        let has_nuls = info.has_garbled_names();
        let garbled = has_nuls || info.entries().any(|entry| !is_file_name(entry.file));
        let stand_in = garbled.then(|| file_in_name(load.name)).flatten();
        let mut lines: Vec<_> = (info.entries())
            .filter_map(|entry| {
                let offset =
                    entry.code_addr.checked_sub(start).filter(|&offset| offset < load.code.len() as u64)?;
                let file: Cow<'_, str> = match stand_in {
                    None if has_nuls || entry.file.is_empty() => "[unknown]".into(),
                    _ => printable_bytes(stand_in.unwrap_or(entry.file)),
                };
                Some(Line { offset: offset as u32, file, line: entry.line })
            })
            .collect();
        lines.sort_by_key(|line| line.offset);
        lines
    }
}

fn is_file_name(name: &[u8]) -> bool {
    !name.is_empty() && matches!(printable_bytes(name), Cow::Borrowed(_))
}

/// Node 20 writes stray memory for file names. Its function names end in ` FILE:LINE:COLUMN`, though.
fn file_in_name(name: &[u8]) -> Option<&[u8]> {
    let name = str::from_utf8(name).ok()?;
    let mut file =
        name.find(" /").map(|space| &name[space + 1..]).or_else(|| Some(name.rsplit_once(' ')?.1))?;
    let whole = file.len();
    while let Some((rest, _)) = file.rsplit_once(':').filter(|(_, number)| number.parse::<u32>().is_ok()) {
        file = rest;
    }
    (file.len() < whole && !file.is_empty()).then_some(file.as_bytes())
}
