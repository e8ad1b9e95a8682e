//! Finds a function's records in the dump again, by its number, so that a function that moves can be logged anew.

use std::fs::File;
use std::io;
use std::ops::Range;

use jitdump_format::{Endian, Entry, Header, Load, Record, UnwindingInfo};

use super::Dump;
use super::reader::{Reader, read_range};

/// The bytes from one bookmark to the next, at least. A lookup reads about so many.
const SPACING: u64 = 4096;

/// The places of some of the functions. Numbers ascend through a dump, so any other function is a short way after one
/// of these. They are made at the first lookup, so a VM whose code never moves has none.
#[derive(Default)]
pub(super) struct Bookmarks {
    marks: Vec<Bookmark>,
    /// How far the dump has been read for them.
    end: u64,
}

struct Bookmark {
    index: u64,
    offset: u64,
}

/// The records of one function.
pub(crate) struct Logged<'a> {
    pub(crate) has_shadow: bool,
    /// The whole debug record.
    pub(crate) lines: Option<&'a [u8]>,
    pub(crate) tables: Option<UnwindingInfo<'a>>,
    pub(crate) load: Load<'a>,
}

impl<'a> Logged<'a> {
    pub(crate) fn parse(mut records: &'a [u8]) -> Option<Self> {
        let mut has_shadow = false;
        let mut lines = None;
        let mut tables = None;
        loop {
            let entry = Entry::parse(records, Endian::NATIVE)?;
            let (record, rest) = records.split_at(entry.size as usize);
            match entry.record {
                Record::Shadow(_) => has_shadow = true,
                Record::DebugInfo(_) => lines = Some(record),
                // The function's own tables come after its shadow's.
                Record::UnwindingInfo(info) => tables = Some(info),
                Record::Load(load) => return Some(Self { has_shadow, lines, tables, load }),
                _ => {}
            }
            records = rest;
        }
    }
}

impl Dump {
    /// The bytes for [`Logged::parse`], if this dump has the function with this number.
    pub(crate) fn records_of(&mut self, index: u64) -> Option<Vec<u8>> {
        // A sandbox that has handed its file over need not allow reading.
        self.path()?;
        let file = self.file.descriptor().ok()?;
        self.bookmarks.extend(file, self.length).ok()?;
        let mut found = None;
        for_each_function(
            file,
            self.bookmarks.stretch_with(index)?,
            SPACING + SPACING / 2,
            |other, records| {
                if other == index {
                    found = Some(records);
                }
                Ok(())
            },
        )
        .ok()?;
        let mut bytes = Vec::new();
        read_range(file, found?, &mut bytes).ok()?;
        Some(bytes)
    }
}

impl Bookmarks {
    /// Covers the dump up to `length`.
    fn extend(&mut self, file: &File, length: u64) -> io::Result<()> {
        const WINDOW: u64 = 64 << 10;
        let unread = self.end.max(Header::SIZE as u64)..length;
        for_each_function(file, unread, WINDOW, |index, records| {
            let is_due = |last: &Bookmark| last.index < index && last.offset + SPACING <= records.start;
            if self.marks.last().is_none_or(is_due) {
                self.marks.try_reserve(1)?;
                self.marks.push(Bookmark { index, offset: records.start });
            }
            Ok(())
        })?;
        self.end = length;
        Ok(())
    }

    /// The only part of the dump in which the function can be.
    fn stretch_with(&self, index: u64) -> Option<Range<u64>> {
        let (before, after) = self.marks.split_at(self.marks.partition_point(|mark| mark.index <= index));
        Some(before.last()?.offset..after.first().map_or(self.end, |mark| mark.offset))
    }
}

/// Gives `visit` the number of each function in a part of the dump, and where its records are.
fn for_each_function(
    file: &File,
    part: Range<u64>,
    window_size: u64,
    mut visit: impl FnMut(u64, Range<u64>) -> io::Result<()>,
) -> io::Result<()> {
    let mut start = part.start;
    let mut reader = Reader::new(file, part, window_size);
    while let Some(entry) = reader.next()? {
        let end = entry.offset + u64::from(entry.size);
        match entry.record {
            Record::Shadow(_) | Record::DebugInfo(_) | Record::UnwindingInfo(_) => continue,
            Record::Load(load) => visit(load.code_index, start..end)?,
            _ => {}
        }
        start = end;
    }
    Ok(())
}
