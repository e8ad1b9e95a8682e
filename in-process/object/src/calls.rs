//! The inlined subroutines of an object.

use std::collections::BTreeMap;

use gimli::constants::*;
use gimli::{AttributeValue, DebuggingInformationEntry, UnitOffset};

use crate::files::Files;
use crate::{Malformed, Slice, Unit};

type Entry<'a> = DebuggingInformationEntry<Slice<'a>>;

/// Entries can share one long list of ranges or one long name, so the object's size alone bounds neither.
const MAX_RANGES: usize = 1 << 22;
const MAX_NAME_BYTES: usize = 1 << 26;
/// How many references lead from a call to its callee's name.
const MAX_HOPS: usize = 8;

pub(crate) struct Call {
    /// An earlier call, or none for the function itself.
    pub(crate) inside: Option<usize>,
    pub(crate) callee: usize,
    pub(crate) file: usize,
    pub(crate) line: u32,
    pub(crate) column: u32,
}

#[derive(Default)]
pub(crate) struct Callee {
    pub(crate) name: Vec<u8>,
    pub(crate) first_line: u32,
}

#[derive(Default)]
pub(crate) struct Calls {
    pub(crate) calls: Vec<Call>,
    pub(crate) callees: Vec<Callee>,
    /// The start, the call and the end of each stretch of code.
    ranges: Vec<[usize; 3]>,
    /// By the address of a compiled function, its first line.
    pub(crate) first_lines: BTreeMap<usize, usize>,
    /// By the offset of a callee's entry in the section, its number.
    known: BTreeMap<usize, usize>,
    name_bytes: usize,
}

impl Calls {
    /// `units` has all the units, in order, since one may refer to another.
    pub(crate) fn read_unit<'a>(
        &mut self,
        unit: Unit<'a>,
        units: &[Unit<'a>],
        files: &mut Files,
    ) -> Result<(), Malformed> {
        // The functions and calls around the entry, with their depths.
        let mut around: Vec<(isize, Option<usize>)> = Vec::new();
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            while around.pop_if(|&mut (depth, _)| depth >= entry.depth()).is_some() {}
            if entry.tag() == DW_TAG_subprogram {
                around.push((entry.depth(), None));
                if let Some(code) = unit.die_ranges(entry)?.next()? {
                    let (_, first_line) = describe(unit, units, entry.offset())?;
                    self.first_lines.insert(code.begin as usize, first_line as usize);
                }
            } else if entry.tag() == DW_TAG_inlined_subroutine {
                let inside = around.last().and_then(|&(_, call)| call);
                around.push((entry.depth(), Some(self.calls.len())));
                self.add_call(unit, units, entry, inside, files)?;
            }
        }
        Ok(())
    }

    fn add_call<'a>(
        &mut self,
        unit: Unit<'a>,
        units: &[Unit<'a>],
        entry: &Entry<'a>,
        inside: Option<usize>,
        files: &mut Files,
    ) -> Result<(), Malformed> {
        let (home, offset) = origin(unit, units, entry).unwrap_or((unit, entry.offset()));
        let callee = self.callee(home, units, offset)?;
        let file = match entry.attr_value(DW_AT_call_file) {
            Some(AttributeValue::FileIndex(index)) => index,
            _ => u64::MAX,
        };
        let [line, column] =
            [DW_AT_call_line, DW_AT_call_column].map(|name| number(entry, name).unwrap_or(0));
        let mut ranges = unit.die_ranges(entry)?;
        while let Some(range) = ranges.next()? {
            if self.ranges.len() == MAX_RANGES {
                return Err(Malformed);
            }
            self.ranges.push([range.begin as usize, self.calls.len(), range.end as usize]);
        }
        self.calls.push(Call { inside, callee, file: files.number(unit, file), line, column });
        Ok(())
    }

    fn callee<'a>(
        &mut self,
        unit: Unit<'a>,
        units: &[Unit<'a>],
        offset: UnitOffset,
    ) -> Result<usize, Malformed> {
        let key = unit.header.offset().0.wrapping_add(offset.0);
        if let Some(&known) = self.known.get(&key) {
            return Ok(known);
        }
        let (name, first_line) = describe(unit, units, offset)?;
        self.name_bytes += name.len();
        if self.name_bytes > MAX_NAME_BYTES {
            return Err(Malformed);
        }
        self.known.insert(key, self.callees.len());
        self.callees.push(Callee { name: name.to_vec(), first_line });
        Ok(self.callees.len() - 1)
    }

    /// Each address at which the innermost call changes, in ascending order, and the call from there on.
    pub(crate) fn innermost(&mut self) -> Vec<(usize, Option<usize>)> {
        // A call has a higher number than those around it, so it comes after them at the same start.
        self.ranges.sort_unstable();
        let (mut changes, mut open) = (Vec::new(), Vec::<(usize, usize)>::new());
        for &[start, call, end] in self.ranges.iter().chain(&[[usize::MAX; 3]]) {
            while let Some((ended, _)) = open.pop_if(|&mut (end, _)| end <= start) {
                changes.push((ended, open.last().map(|&(_, outer)| outer)));
            }
            let end = open.last().map_or(end, |&(outer_end, _)| end.min(outer_end));
            if start < end {
                open.push((end, call));
                changes.push((start, Some(call)));
            }
        }
        changes
    }
}

/// A function's name and first line. A linkage name goes before a plain one, since it is the function's symbol.
fn describe<'a>(
    mut unit: Unit<'a>,
    units: &[Unit<'a>],
    mut offset: UnitOffset,
) -> Result<(&'a [u8], u32), Malformed> {
    let (mut linkage_name, mut name, mut first_line) = (None, None, None);
    for _ in 0..MAX_HOPS {
        let entry = unit.entry(offset)?;
        let text = |attribute| Some(unit.attr_string(entry.attr_value(attribute)?).ok()?.slice());
        linkage_name =
            linkage_name.or_else(|| text(DW_AT_linkage_name)).or_else(|| text(DW_AT_MIPS_linkage_name));
        name = name.or_else(|| text(DW_AT_name));
        first_line = first_line.or_else(|| number(&entry, DW_AT_decl_line));
        match origin(unit, units, &entry) {
            Some(next) => (unit, offset) = next,
            None => return Ok((linkage_name.or(name).unwrap_or_default(), first_line.unwrap_or(0))),
        }
    }
    Err(Malformed)
}

/// The entry that says more about the same function.
fn origin<'a>(unit: Unit<'a>, units: &[Unit<'a>], entry: &Entry<'a>) -> Option<(Unit<'a>, UnitOffset)> {
    match entry.attr_value(DW_AT_abstract_origin).or_else(|| entry.attr_value(DW_AT_specification))? {
        AttributeValue::UnitRef(offset) => Some((unit, offset)),
        AttributeValue::DebugInfoRef(offset) => {
            let home = *units[..units.partition_point(|unit| unit.header.offset().0 <= offset.0)].last()?;
            Some((home, offset.to_unit_offset(&home.header)?))
        }
        _ => None,
    }
}

fn number(entry: &Entry<'_>, attribute: DwAt) -> Option<u32> {
    entry.attr_value(attribute)?.udata_value()?.try_into().ok()
}
