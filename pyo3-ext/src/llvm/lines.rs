//! The source lines in an object file's DWARF.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use gimli::{Dwarf, DwarfSections, EndianSlice, FileEntry, LineProgramHeader, LittleEndian, Unit};
use jitperf_agent::Line;
use rustc_hash::FxHashMap;

use super::layout::Layout;

type Slice<'a> = EndianSlice<'a, LittleEndian>;

struct Row {
    address: u64,
    file: usize,
    line: u32,
}

/// The rows of all line tables, by address.
#[derive(Default)]
pub(super) struct Rows {
    files: Vec<PathBuf>,
    rows: Vec<Row>,
}

impl Rows {
    /// The lines of the function that covers `code`.
    pub(super) fn within(&self, code: Range<u64>) -> impl Iterator<Item = Line<'_>> {
        let [first, end] = [code.start, code.end].map(|at| self.rows.partition_point(|row| row.address < at));
        self.rows[first..end].iter().map(move |row| {
            Line::new(
                (row.address - code.start) as u32,
                self.files[row.file].as_os_str().as_bytes(),
                row.line,
            )
        })
    }

    fn add_unit(&mut self, dwarf: &Dwarf<Slice<'_>>, unit: &Unit<Slice<'_>>) -> gimli::Result<()> {
        let Some(program) = unit.line_program.clone() else { return Ok(()) };
        let mut known_files = FxHashMap::default();
        let mut rows = program.rows();
        while let Some((header, row)) = rows.next_row()? {
            let (false, Some(line), Some(entry)) = (row.end_sequence(), row.line(), row.file(header)) else {
                continue;
            };
            let file = *known_files.entry(row.file_index()).or_insert(self.files.len());
            if file == self.files.len() {
                self.files.push(path(dwarf, unit, header, entry)?);
            }
            self.rows.push(Row { address: row.address(), file, line: line.get() as u32 });
        }
        Ok(())
    }
}

pub(super) fn read(layout: &Layout<'_>) -> gimli::Result<Rows> {
    let sections = DwarfSections::load(|section| Ok::<_, gimli::Error>(layout.relocated(section.name())))?;
    let dwarf = sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
    let mut rows = Rows::default();
    let mut units = dwarf.units();
    while let Some(header) = units.next()? {
        rows.add_unit(&dwarf, &dwarf.unit(header)?)?;
    }
    rows.rows.sort_by_key(|row| row.address);
    Ok(rows)
}

fn path<'a>(
    dwarf: &Dwarf<Slice<'a>>,
    unit: &Unit<Slice<'a>>,
    header: &LineProgramHeader<Slice<'a>>,
    file: &FileEntry<Slice<'a>>,
) -> gimli::Result<PathBuf> {
    let directory = file.directory(header).map(|name| dwarf.attr_string(unit, name)).transpose()?;
    let name = dwarf.attr_string(unit, file.path_name())?;
    let parts = [unit.comp_dir, directory, Some(name)];
    Ok(parts.iter().flatten().map(|part| OsStr::from_bytes(part.slice())).collect())
}
