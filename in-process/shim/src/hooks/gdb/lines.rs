//! The DWARF line tables of an object.

use std::collections::BTreeMap;

use gimli::{DwarfSections, EndianSlice, NativeEndian, SectionId, UnitRef};
use jitperf_agent::Line;

use super::image::Image;
use crate::settings::Hook;

type Slice<'a> = EndianSlice<'a, NativeEndian>;

#[derive(Default)]
pub(super) struct Lines {
    files: Vec<Vec<u8>>,
    /// By address.
    rows: BTreeMap<usize, Row>,
}

struct Row {
    file: usize,
    line: u32,
    column: u32,
}

impl Lines {
    pub(super) fn of(image: &Image<'_>) -> Self {
        let mut lines = Self::default();
        // gimli's messages would add tables that every process has to relocate.
        if lines.read(image).is_err() {
            Hook::Gdb.debug(format_args!("skipped some source lines: the DWARF is malformed"));
        }
        lines
    }

    /// The lines of the `size` bytes at `address`.
    pub(super) fn within(&self, address: usize, size: usize) -> Vec<Line<'_>> {
        let rows = self.rows.range(address..address.saturating_add(size));
        rows.map(|(at, row)| {
            Line::new((at - address) as u32, &self.files[row.file], row.line).column(row.column)
        })
        .collect()
    }

    fn read(&mut self, image: &Image<'_>) -> gimli::Result<()> {
        use SectionId::*;
        let sections = DwarfSections::load(|id| -> gimli::Result<_> {
            let is_needed =
                [DebugAbbrev, DebugAddr, DebugInfo, DebugLine, DebugLineStr, DebugStr, DebugStrOffsets]
                    .contains(&id);
            Ok(if is_needed { image.relocated(id.name()) } else { Vec::new() })
        })?;
        let dwarf = sections.borrow(|bytes| Slice::new(bytes, NativeEndian));
        let mut headers = dwarf.units();
        while let Some(header) = headers.next()? {
            self.read_unit(dwarf.unit(header)?.unit_ref(&dwarf))?;
        }
        Ok(())
    }

    fn read_unit(&mut self, unit: UnitRef<'_, Slice<'_>>) -> gimli::Result<()> {
        let Some(program) = unit.line_program.clone() else { return Ok(()) };
        let (mut rows, mut files) = (program.rows(), BTreeMap::new());
        while let Some((header, row)) = rows.next_row()? {
            let (Some(line), Some(entry), false) = (row.line(), row.file(header), row.end_sequence()) else {
                continue;
            };
            let file = *files.entry(row.file_index()).or_insert_with(|| {
                let parts = [entry.directory(header), Some(entry.path_name())];
                let parts = parts.map(|part| unit.attr_string(part?).ok());
                self.files.push(join([unit.comp_dir].into_iter().chain(parts).flatten()));
                self.files.len() - 1
            });
            let column = match row.column() {
                gimli::ColumnType::LeftEdge => 0,
                gimli::ColumnType::Column(column) => column.get() as u32,
            };
            self.rows.insert(row.address() as usize, Row { file, line: line.get() as u32, column });
        }
        Ok(())
    }
}

/// Directory 0 is the unit's own, so a part may come twice.
fn join<'a>(parts: impl Iterator<Item = Slice<'a>>) -> Vec<u8> {
    parts.fold(Vec::new(), |path, part| match part.slice() {
        part if path.is_empty() || path == part || part.starts_with(b"/") => part.to_vec(),
        part => [&path, &b"/"[..], part].concat(),
    })
}
