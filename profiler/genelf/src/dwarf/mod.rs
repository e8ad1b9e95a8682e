//! Source lines and inlined calls, as one DWARF 4 compilation unit over all the code.

mod subroutines;

use gimli::write::{
    Address, AttributeValue, DwarfUnit, EndianVec, FileId, LineProgram, LineString, Result, Sections, Writer,
};
use gimli::{Encoding, Format, LineEncoding, RunTimeEndian};

use crate::input::elf_string;
use crate::layout::Places;
use crate::{Function, Target};

/// What relative file names start from. With none, `eu-addr2line` prints them after "(null)".
const DIRECTORY: &[u8] = b".";

pub(crate) struct Section {
    pub(crate) name: &'static str,
    pub(crate) bytes: Vec<u8>,
}

pub(crate) fn sections(target: Target, functions: &[Function<'_>], places: &Places) -> Result<Vec<Section>> {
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
    let mut origins = subroutines::Origins::new();
    let mut entries = vec![(root, elf_string(&first_line.file), places.code_address, places.code_size)];
    for function in functions {
        let address = places.code_address + function.offset;
        add_sequence(&mut unit.line_program, function, address);
        let (id, size) = (unit.add(root, gimli::DW_TAG_subprogram), function.code.len() as u64);
        entries.push((id, function.name, address, size));
        if let Some(inlines) = function.inlines {
            let code = function.offset..function.offset + size;
            subroutines::add(unit, &mut origins, inlines, id, code, places.code_address);
        }
    }
    for (id, name, address, size) in entries {
        let entry = unit.get_mut(id);
        entry.set(gimli::DW_AT_name, AttributeValue::String(name.to_vec()));
        entry.set(gimli::DW_AT_low_pc, AttributeValue::Address(Address::Constant(address)));
        entry.set(gimli::DW_AT_high_pc, AttributeValue::Udata(size));
    }

    let mut written = Sections::new(EndianVec::new(endian));
    dwarf.write(&mut written)?;
    let mut sections =
        vec![Section { name: ".debug_aranges", bytes: address_ranges(target, endian, places)? }];
    written.for_each_mut(|id, section| {
        sections.push(Section { name: id.name(), bytes: section.take() });
        Result::Ok(())
    })?;
    sections.retain(|section| !section.bytes.is_empty());
    Ok(sections)
}

fn file(program: &mut LineProgram, name: &str) -> FileId {
    program.add_file(LineString::String(elf_string(name).to_vec()), program.default_directory(), None)
}

fn add_sequence(program: &mut LineProgram, function: &Function<'_>, address: u64) {
    let size = function.code.len() as u64;
    let mut lines: Vec<_> = function.lines.iter().filter(|line| u64::from(line.offset) < size).collect();
    if lines.is_empty() {
        return;
    }
    lines.sort_by_key(|line| line.offset);
    program.begin_sequence(Some(Address::Constant(address)));
    // Readers disagree on which of several rows at one address counts, so only the last is written.
    for line in lines.chunk_by(|a, b| a.offset == b.offset).filter_map(<[_]>::last) {
        let file = file(program, &line.file);
        let row = program.row();
        (row.address_offset, row.file, row.line) = (line.offset.into(), file, line.line.into());
        program.generate_row();
    }
    program.end_sequence(size);
}

/// elfutils finds a compilation unit only through `.debug_aranges`, which gimli does not write.
fn address_ranges(target: Target, endian: RunTimeEndian, places: &Places) -> Result<Vec<u8>> {
    const VERSION: u16 = 2;
    let word = target.word_size();
    let mut section = EndianVec::new(endian);
    section.write_u32(12 + 4 * u32::from(word))?;
    section.write_u16(VERSION)?;
    section.write_u32(0)?; // the unit's offset
    section.write(&[word, 0, 0, 0, 0, 0])?; // no segments, then padding
    for value in [places.code_address, places.code_size, 0, 0] {
        section.write_udata(value, word)?;
    }
    Ok(section.take())
}
