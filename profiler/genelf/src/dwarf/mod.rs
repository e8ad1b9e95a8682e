//! Source lines and inlined calls, in DWARF 4.

mod subroutines;

use std::ops::Range;

use gimli::write::{
    Address, AttributeValue, DebuggingInformationEntry, DwarfUnit, EndianVec, FileId, LineProgram,
    LineString, RangeList, Result, Sections, Unit, Writer,
};
use gimli::{Encoding, Format, LineEncoding, RunTimeEndian};

use crate::input::elf_string;
use crate::{ElfFunction, ElfTarget, debugger};

/// Relative file names start from this directory. Without a directory, `eu-addr2line` prints them after "(null)".
const DIRECTORY: &[u8] = b".";

pub(crate) struct DebugSection {
    pub(crate) name: &'static str,
    pub(crate) bytes: Vec<u8>,
}

/// Where a unit's code is.
enum UnitCode {
    /// In one piece, from whose start the functions' offsets count.
    Block(Range<u64>),
    /// In these pieces. The functions' offsets are addresses.
    Scattered(Vec<Range<u64>>),
}

type Output = Sections<EndianVec<RunTimeEndian>>;

/// One unit over `code`, from whose start the functions' offsets count.
pub(crate) fn for_block(
    target: ElfTarget,
    functions: &[ElfFunction<'_>],
    code: Range<u64>,
) -> Result<Vec<DebugSection>> {
    let mut output = Sections::new(EndianVec::new(endian(target)));
    write_unit(&mut output, target, functions, &UnitCode::Block(code.clone()))?;
    let mut sections = finish(output)?;
    if !sections.is_empty() {
        sections.insert(0, DebugSection { name: ".debug_aranges", bytes: address_ranges(target, &code)? });
    }
    Ok(sections)
}

/// Units for functions whose offsets are addresses. LLDB 14 keeps the distance from a unit's first byte to its last in
/// 32 bits, so functions that lie far apart get different units.
pub(crate) fn for_addresses(target: ElfTarget, functions: &[ElfFunction<'_>]) -> Result<Vec<DebugSection>> {
    let mut output = Sections::new(EndianVec::new(endian(target)));
    for near in functions.chunk_by(|a, b| a.offset >> 31 == b.offset >> 31) {
        write_unit(&mut output, target, near, &UnitCode::Scattered(debugger::runs(near)))?;
    }
    finish(output)
}

fn endian(target: ElfTarget) -> RunTimeEndian {
    if target.big_endian { RunTimeEndian::Big } else { RunTimeEndian::Little }
}

/// Writes nothing if no function has a line.
fn write_unit(
    output: &mut Output,
    target: ElfTarget,
    functions: &[ElfFunction<'_>],
    code: &UnitCode,
) -> Result<()> {
    let Some(first_line) = functions.iter().find_map(|function| function.lines.first()) else {
        return Ok(());
    };
    let encoding = Encoding { format: Format::Dwarf32, version: 4, address_size: target.word_size() };
    let mut dwarf = DwarfUnit::new(encoding);
    let unit = &mut dwarf.unit;
    let directory = LineString::String(DIRECTORY.to_vec());
    let name = LineString::String(elf_string(&first_line.file).to_vec());
    unit.line_program = LineProgram::new(encoding, LineEncoding::default(), directory, None, name, None);

    let root = unit.root();
    unit.get_mut(root).set(gimli::DW_AT_comp_dir, AttributeValue::String(DIRECTORY.to_vec()));
    // In any other language, GNU addr2line gives an innermost frame the name of the symbol.
    unit.get_mut(root).set(gimli::DW_AT_language, AttributeValue::Language(gimli::DW_LANG_C99));
    let base = describe_unit(unit, elf_string(&first_line.file), code);
    let mut origins = subroutines::Origins::new();
    for function in functions {
        let address = base + function.offset;
        add_sequence(&mut unit.line_program, function, address);
        let entry = unit.add(root, gimli::DW_TAG_subprogram);
        set_name_and_code(unit.get_mut(entry), function.name, address, function.size);
        subroutines::add(unit, &mut origins, function, entry, base);
    }

    dwarf.write(output)
}

fn finish(mut output: Output) -> Result<Vec<DebugSection>> {
    let mut sections = Vec::new();
    output.for_each_mut(|id, section| {
        sections.push(DebugSection { name: id.name(), bytes: section.take() });
        Result::Ok(())
    })?;
    sections.retain(|section| !section.bytes.is_empty());
    Ok(sections)
}

/// Gives the unit its name and its code, and returns the address from which the functions' offsets count.
fn describe_unit(unit: &mut Unit, name: &[u8], code: &UnitCode) -> u64 {
    let root = unit.root();
    match code {
        UnitCode::Block(block) => {
            set_name_and_code(unit.get_mut(root), name, block.start, block.end - block.start);
            block.start
        }
        UnitCode::Scattered(pieces) => {
            let ranges = unit.ranges.add(range_list(0, 0, pieces));
            let entry = unit.get_mut(root);
            entry.set(gimli::DW_AT_name, AttributeValue::String(name.to_vec()));
            entry.set(gimli::DW_AT_low_pc, AttributeValue::Address(Address::Constant(0)));
            entry.set(gimli::DW_AT_ranges, AttributeValue::RangeListRef(ranges));
            0
        }
    }
}

/// The ranges, moved up by `offset`, for a unit whose addresses count from `base`.
fn range_list(base: u64, offset: u64, ranges: &[Range<u64>]) -> RangeList {
    let entry = |range: &Range<u64>| {
        let (begin, end) = (offset + range.start, offset + range.end);
        // The bytes are the same either way, but gimli takes offsets only in a unit with a base, and addresses only in
        // one without.
        if base == 0 {
            gimli::write::Range::StartEnd { begin: Address::Constant(begin), end: Address::Constant(end) }
        } else {
            gimli::write::Range::OffsetPair { begin, end }
        }
    };
    RangeList(ranges.iter().map(entry).collect())
}

fn set_name_and_code(entry: &mut DebuggingInformationEntry, name: &[u8], address: u64, size: u64) {
    entry.set(gimli::DW_AT_name, AttributeValue::String(name.to_vec()));
    entry.set(gimli::DW_AT_low_pc, AttributeValue::Address(Address::Constant(address)));
    entry.set(gimli::DW_AT_high_pc, AttributeValue::Udata(size));
}

/// Adds a source file to the line program, unless it is there already.
fn add_file(program: &mut LineProgram, name: &str) -> FileId {
    program.add_file(LineString::String(elf_string(name).to_vec()), program.default_directory(), None)
}

/// Adds the rows of one function, whose code is at `address`.
fn add_sequence(program: &mut LineProgram, function: &ElfFunction<'_>, address: u64) {
    let size = function.size;
    let mut lines: Vec<_> = function.lines.iter().filter(|line| u64::from(line.offset) < size).collect();
    if lines.is_empty() {
        return;
    }
    lines.sort_by_key(|line| line.offset);
    program.begin_sequence(Some(Address::Constant(address)));
    // Readers disagree on which of several rows at one address counts, so only the last is written.
    for line in lines.chunk_by(|a, b| a.offset == b.offset).filter_map(<[_]>::last) {
        let file = add_file(program, &line.file);
        let row = program.row();
        row.address_offset = line.offset.into();
        row.file = file;
        row.line = line.line.into();
        program.generate_row();
    }
    program.end_sequence(size);
}

/// elfutils finds a compilation unit only through `.debug_aranges`, which gimli does not write.
fn address_ranges(target: ElfTarget, code: &Range<u64>) -> Result<Vec<u8>> {
    const VERSION: u16 = 2;
    let word = target.word_size();
    let mut section = EndianVec::new(endian(target));
    section.write_u32(12 + 4 * u32::from(word))?; // the size of what follows
    section.write_u16(VERSION)?;
    section.write_u32(0)?; // the unit's offset
    section.write(&[word, 0, 0, 0, 0, 0])?; // no segments, then padding
    // One range, and an empty one that ends the list.
    for value in [code.start, code.end - code.start, 0, 0] {
        section.write_udata(value, word)?;
    }
    Ok(section.take())
}
