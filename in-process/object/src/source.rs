//! An object's line tables, put together with its inlined calls.

use std::collections::BTreeMap;
use std::ops::Range;

use gimli::{DwarfSections, NativeEndian, SectionId};
use jitperf_agent::{Inline, Line};

use crate::calls::Calls;
use crate::files::Files;
use crate::{Image, Malformed, Slice, Unit};

/// What an object's DWARF says about its code.
#[derive(Default)]
pub struct Source {
    files: Files,
    /// By address.
    rows: BTreeMap<usize, Row>,
    calls: Calls,
    is_whole: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct Row {
    file: usize,
    /// It is 0 for code that the compiler has merged from several lines.
    line: u32,
    column: u32,
    inside: Option<usize>,
}

/// The source of one function, as the agent takes it.
#[derive(Debug, Default)]
pub struct FunctionSource<'a> {
    /// The innermost lines.
    pub lines: Vec<Line<'a>>,
    /// The calls that the lines are inside.
    pub inlines: Vec<Inline<'a>>,
    /// The line on which the function starts, or 0.
    pub first_line: u32,
}

impl Source {
    /// Reads as much as is sound.
    pub fn of(image: &Image<'_>) -> Self {
        let mut source = Self::default();
        source.is_whole = source.read(image).is_ok();
        source
    }

    /// False if the DWARF is malformed. Then there are no inlined calls, and some lines may be missing.
    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    /// The symbols of the inlined functions, to be changed as those of the compiled ones are.
    pub fn names_mut(&mut self) -> impl Iterator<Item = &mut Vec<u8>> {
        self.calls.callees.iter_mut().map(|callee| &mut callee.name)
    }

    /// The source of the function that has these addresses.
    pub fn within(&self, code: Range<usize>) -> FunctionSource<'_> {
        let first_line = self.calls.first_lines.get(&code.start).map_or(0, |&line| line as u32);
        let mut function = FunctionSource { first_line, ..FunctionSource::default() };
        let (mut numbers, mut last_inside) = (BTreeMap::new(), None);
        for (address, row) in self.rows.range(code.clone()) {
            // The line before is the best guess for code without one, unless it is another function's.
            if row.line != 0 || row.inside != last_inside {
                let inside = self.number(row.inside, &mut numbers, &mut function.inlines);
                let line = Line::new((address - code.start) as u32, self.files.path(row.file), row.line);
                function.lines.push(line.column(row.column).inside(inside));
                last_inside = row.inside;
            }
        }
        function
    }

    /// The number of a call among `inlines`, to which it and those around it are added if they are new.
    fn number<'a>(
        &'a self,
        call: Option<usize>,
        numbers: &mut BTreeMap<usize, usize>,
        inlines: &mut Vec<Inline<'a>>,
    ) -> u32 {
        let Calls { calls, callees, .. } = &self.calls;
        let outwards = std::iter::successors(call, |&inner| calls[inner].inside);
        let new: Vec<_> = outwards.take_while(|call| !numbers.contains_key(call)).collect();
        for index in new.into_iter().rev() {
            let (call, callee) = (&calls[index], &callees[calls[index].callee]);
            let inline = Inline::new(&callee.name, self.files.path(call.file), call.line).column(call.column);
            let inside = call.inside.map_or(0, |outer| numbers[&outer] as u32);
            inlines.push(inline.first_line(callee.first_line).inside(inside));
            numbers.insert(index, inlines.len());
        }
        call.map_or(0, |call| numbers[&call] as u32)
    }

    fn read(&mut self, image: &Image<'_>) -> Result<(), Malformed> {
        use SectionId::*;
        const NEEDED: [SectionId; 9] = [
            DebugAbbrev,
            DebugAddr,
            DebugInfo,
            DebugLine,
            DebugLineStr,
            DebugRanges,
            DebugRngLists,
            DebugStr,
            DebugStrOffsets,
        ];
        let sections = DwarfSections::load(|id| -> gimli::Result<_> {
            Ok(if NEEDED.contains(&id) { image.relocated(id.name()) } else { Vec::new() })
        })?;
        let dwarf = sections.borrow(|bytes| Slice::new(bytes, NativeEndian));
        let (mut headers, mut units) = (dwarf.units(), Vec::new());
        while let Some(header) = headers.next()? {
            units.push(dwarf.unit(header)?);
        }
        let units: Vec<_> = units.iter().map(|unit| unit.unit_ref(&dwarf)).collect();
        let mut calls = Ok(());
        for &unit in &units {
            self.files.start_unit();
            self.read_lines(unit)?;
            calls = calls.and_then(|()| self.calls.read_unit(unit, &units, &mut self.files));
        }
        calls.map(|()| self.place_calls())
    }

    fn read_lines(&mut self, unit: Unit<'_>) -> Result<(), Malformed> {
        let Some(program) = unit.line_program.clone() else { return Ok(()) };
        let mut rows = program.rows();
        while let Some((_, row)) = rows.next_row()? {
            if !row.end_sequence() {
                let column = match row.column() {
                    gimli::ColumnType::LeftEdge => 0,
                    gimli::ColumnType::Column(column) => column.get() as u32,
                };
                let (file, line) =
                    (self.files.number(unit, row.file_index()), row.line().map_or(0, u64::from));
                self.rows
                    .insert(row.address() as usize, Row { file, line: line as u32, column, inside: None });
            }
        }
        Ok(())
    }

    /// Says for each row which call it is inside. A call may start or end in the middle of a row.
    fn place_calls(&mut self) {
        let changes = self.calls.innermost();
        for &(address, _) in &changes {
            if let Some((_, &row)) = self.rows.range(..=address).next_back() {
                self.rows.insert(address, row);
            }
        }
        let (mut changes, mut inside) = (changes.into_iter().peekable(), None);
        for (&address, row) in &mut self.rows {
            while let Some((_, call)) = changes.next_if(|&(start, _)| start <= address) {
                inside = call;
            }
            row.inside = inside;
        }
    }
}
