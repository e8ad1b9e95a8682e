//! Source lines and inlined calls, as one DWARF 4 compilation unit over all the code.

mod subroutines;

use gimli::write::{
    Address, AttributeValue, DebuggingInformationEntry, DwarfUnit, EndianVec, FileId, LineProgram,
    LineString, Result, Sections, Writer,
};
use gimli::{Encoding, Format, LineEncoding, RunTimeEndian};

use crate::input::elf_string;
use crate::layout::FileLayout;
use crate::{ElfFunction, ElfTarget};

/// Relative file names start from this directory. Without a directory, `eu-addr2line` prints them after "(null)".
const DIRECTORY: &[u8] = b".";

pub(crate) struct DebugSection {
    pub(crate) name: &'static str,
    pub(crate) bytes: Vec<u8>,
}

pub(crate) fn sections(
    target: ElfTarget,
    functions: &[ElfFunction<'_>],
    layout: &FileLayout,
) -> Result<Vec<DebugSection>> {
    let Some(first_line) = functions.iter().find_map(|function| function.lines.first()) else {
        return Ok(Vec::new());
    };
    let encoding = Encoding { format: Format::Dwarf32, version: 4, address_size: target.word_size() };
    let endian = if target.big_endian { RunTimeEndian::Big } else { RunTimeEndian::Little };
    let mut dwarf = DwarfUnit::new(encoding);
    let unit = &mut dwarf.unit;
    let directory = LineString::String(DIRECTORY.to_vec());
    let name = LineString::String(elf_string(&first_line.file).to_vec());
    unit.line_program = LineProgram::new(encoding, LineEncoding::default(), directory, None, name, None);

    let root = unit.root();
    unit.get_mut(root).set(gimli::DW_AT_comp_dir, AttributeValue::String(DIRECTORY.to_vec()));
    // In any other language, GNU addr2line gives an innermost frame the name of the symbol.
    unit.get_mut(root).set(gimli::DW_AT_language, AttributeValue::Language(gimli::DW_LANG_C99));
    set_name_and_code(
        unit.get_mut(root),
        elf_string(&first_line.file),
        layout.code_address,
        layout.code_size,
    );
    let mut origins = subroutines::Origins::new();
    for function in functions {
        let address = layout.code_address + function.offset;
        add_sequence(&mut unit.line_program, function, address);
        let entry = unit.add(root, gimli::DW_TAG_subprogram);
        set_name_and_code(unit.get_mut(entry), function.name, address, function.code.len() as u64);
        subroutines::add(unit, &mut origins, function, entry, layout.code_address);
    }

    let mut written = Sections::new(EndianVec::new(endian));
    dwarf.write(&mut written)?;
    let mut sections =
        vec![DebugSection { name: ".debug_aranges", bytes: address_ranges(target, endian, layout)? }];
    written.for_each_mut(|id, section| {
        sections.push(DebugSection { name: id.name(), bytes: section.take() });
        Result::Ok(())
    })?;
    sections.retain(|section| !section.bytes.is_empty());
    Ok(sections)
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
    let size = function.code.len() as u64;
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
fn address_ranges(target: ElfTarget, endian: RunTimeEndian, layout: &FileLayout) -> Result<Vec<u8>> {
    const VERSION: u16 = 2;
    let word = target.word_size();
    let mut section = EndianVec::new(endian);
    section.write_u32(12 + 4 * u32::from(word))?; // the size of what follows
    section.write_u16(VERSION)?;
    section.write_u32(0)?; // the unit's offset
    section.write(&[word, 0, 0, 0, 0, 0])?; // no segments, then padding
    // One range, and an empty one that ends the list.
    for value in [layout.code_address, layout.code_size, 0, 0] {
        section.write_udata(value, word)?;
    }
    Ok(section.take())
}
