//! A function's source lines, with what producers get wrong about them put right.

use std::borrow::Cow;
use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use jitdump_format::DebugInfo;
use jitperf_genelf::Line;

use super::Function;
use super::function::Source;
use crate::text::printable_bytes;

/// Old perfs put code at this offset in their ELF files and left it to producers to add it to line
/// addresses. V8, Dart and LLVM still do.
const OLD_TEXT_OFFSET: u64 = 0x40;
/// How many functions are enough to tell whether a dump adds it.
const WITNESSES: u32 = 2000;

/// The lowest and the highest address in a debug record.
pub(super) type OffsetSpan = (u64, u64);

/// Decides, for a dump as a whole, whether line addresses are too high.
#[derive(Default)]
pub(super) struct LineWitnesses {
    heard: u32,
    first_record: u64,
    too_low_for_bias: u32,
    beyond_code: u32,
    starts_at_bias: u32,
}

impl LineWitnesses {
    pub(super) fn span_of(&self, info: &DebugInfo<'_>) -> Option<OffsetSpan> {
        let addresses = (self.heard < WITNESSES).then(|| info.entries())?.map(|entry| entry.code_addr);
        let addresses = addresses.filter(|&address| address >= info.code_addr());
        addresses.clone().min().zip(addresses.max())
    }

    /// Hears of the debug record at `offset`, which is for `code`. Gives the offset back.
    pub(super) fn hear(
        &mut self,
        offset: u64,
        span: Option<OffsetSpan>,
        code: &Range<u64>,
    ) -> Option<NonZeroU64> {
        if let Some((first, last)) = span {
            self.first_record = if self.heard == 0 { offset } else { self.first_record };
            self.heard += 1;
            let size = code.end - code.start;
            match (first.wrapping_sub(code.start), last.wrapping_sub(code.start)) {
                (..OLD_TEXT_OFFSET, _) => self.too_low_for_bias += 1,
                (first, _) if first > size + OLD_TEXT_OFFSET => {}
                (_, last) if last > size || size <= OLD_TEXT_OFFSET => self.beyond_code += 1,
                (OLD_TEXT_OFFSET, _) => self.starts_at_bias += 1,
                _ => {}
            }
        }
        NonZeroU64::new(offset)
    }

    /// The first debug record, if the addresses are too high.
    pub(super) fn first_biased(&self) -> Option<u64> {
        let is_biased = self.beyond_code > self.too_low_for_bias
            || (self.too_low_for_bias == 0 && self.starts_at_bias > 0);
        is_biased.then_some(self.first_record)
    }

    pub(super) fn bias(&self) -> u64 {
        self.first_biased().map_or(0, |_| OLD_TEXT_OFFSET)
    }
}

/// The source of the code from one offset up to the next row's.
pub(super) struct Row {
    offset: u32,
    file: Arc<str>,
    line: u32,
}

impl Function {
    /// In ascending order of offset.
    pub fn lines(&self) -> Vec<Line<'_>> {
        if let Source::Interpreted(function) = &self.source {
            let row = |(offset, &line)| Line { offset, file: (&*function.file).into(), line };
            return (0..).zip(&function.lines).filter(|_| !function.file.is_empty()).map(row).collect();
        }
        let Some((records, (dump, _))) = self.records().zip(self.logged()) else { return Vec::new() };
        let (Some(info), load) = (records.debug, records.load) else { return Vec::new() };
        let start = load.code_addr.wrapping_add(dump.line_bias.load(Relaxed));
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

    pub fn line_at(&self, offset: u32) -> Option<(Arc<str>, u32)> {
        let rows = self.details().rows.get_or_init(|| {
            let lines = self.lines();
            let by_file = lines.chunk_by(|a, b| a.file == b.file).flat_map(|lines| {
                let file = Arc::<str>::from(lines[0].file.trim_start_matches("./"));
                lines.iter().map(move |line| Row {
                    offset: line.offset,
                    file: Arc::clone(&file),
                    line: line.line,
                })
            });
            by_file.collect()
        });
        let row = rows[..rows.partition_point(|row| row.offset <= offset)].last()?;
        (row.line != 0).then(|| (Arc::clone(&row.file), row.line))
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
