//! Puts the sections, symbols and headers together.

use object::elf::{self, SectionFlags, SectionType};
use object::write::elf::{FileHeader, SectionHeader, Sym, Writer};
use object::{Endian, Endianness};
use sha1::{Digest, Sha1};

use crate::layout::{CODE_OFFSET, Places};
use crate::tables::Tables;
use crate::{Elf, Function, Target, dwarf};

const BUILD_ID_SIZE: usize = 20;
/// Leaves room before it for the file header and five program headers.
const NOTE_OFFSET: u64 = 0x180;
/// libunwind reads whole words, even at the end of the tables.
const TABLES_SLACK: u64 = 8;

struct Section<'a> {
    name: &'static str,
    kind: SectionType,
    flags: SectionFlags,
    address: u64,
    offset: u64,
    align: u64,
    bytes: &'a [u8],
}

impl<'a> Section<'a> {
    fn loaded(name: &'static str, address: u64, offset: u64, align: u64, bytes: &'a [u8]) -> Self {
        Self { name, kind: elf::SHT_PROGBITS, flags: elf::SHF_ALLOC, address, offset, align, bytes }
    }
}

pub(crate) fn write(
    target: Target,
    functions: &[Function<'_>],
    places: &Places,
    tables: Option<&Tables>,
    debug: &[dwarf::Section],
) -> object::write::Result<Elf> {
    let endian = if target.big_endian { Endianness::Big } else { Endianness::Little };
    let note = blank_build_id_note(endian);
    let note_range = NOTE_OFFSET..NOTE_OFFSET + note.len() as u64;
    let mut code = vec![0; places.code_size as usize];
    for function in functions {
        code[function.offset as usize..][..function.code.len()].copy_from_slice(function.code);
    }

    let text = |offset, bytes| Section {
        flags: elf::SHF_ALLOC | elf::SHF_EXECINSTR,
        ..Section::loaded(".text", places.code_address, offset, 1, bytes)
    };
    let mut sections = Vec::new();
    if places.detached {
        // perf turns addresses into mapping offsets by the first section of this name.
        sections.push(text(0, &[]));
    }
    let note = Section::loaded(".note.gnu.build-id", NOTE_OFFSET, NOTE_OFFSET, 4, &note);
    sections.extend([Section { kind: elf::SHT_NOTE, ..note }, text(CODE_OFFSET, &code)]);
    let text_index = sections.len() as u32;
    let mut end = places.tables_offset;
    let mut table_sizes = None;
    if let Some(Tables { header, eh_frame_offset: at, eh_frame }) = tables {
        let (address, offset) = (places.tables_address, places.tables_offset);
        sections.push(Section::loaded(".eh_frame_hdr", address, offset, 4, header));
        sections.push(Section::loaded(".eh_frame", address + at, offset + at, 4, eh_frame));
        let size = at + eh_frame.len() as u64;
        table_sizes = Some((header.len() as u64, size));
        end += size + TABLES_SLACK;
    }
    let tables = places.tables_offset..end;
    for dwarf::Section { name, bytes } in debug {
        sections.push(Section { flags: SectionFlags(0), ..Section::loaded(name, 0, end, 1, bytes) });
        end += bytes.len() as u64;
    }
    let segments = places.segments(note_range.clone(), table_sizes);

    let mut bytes = Vec::new();
    let mut writer = Writer::new(endian, target.is_64, &mut bytes);
    writer.reserve_file_header();
    writer.reserve_program_headers(segments.len() as u32);
    writer.reserve_until(end);
    writer.reserve_null_section_index();
    let section_names: Vec<_> = (sections.iter())
        .map(|section| (writer.reserve_section_index(), writer.add_section_name(section.name.as_bytes())).1)
        .collect();
    writer.reserve_null_symbol_index();
    let symbol_names: Vec<_> = functions
        .iter()
        .map(|function| (writer.reserve_symbol_index(None), writer.add_string(function.name)).1)
        .collect();
    writer.reserve_symtab_section_index();
    writer.reserve_strtab_section_index();
    writer.reserve_shstrtab_section_index();
    writer.reserve_symtab();
    writer.reserve_strtab()?;
    writer.reserve_shstrtab()?;
    writer.reserve_section_headers();

    writer.write_file_header(&file_header(target))?;
    writer.write_align_program_headers();
    segments.iter().for_each(|segment| writer.write_program_header(segment));
    for section in sections.iter().filter(|section| !section.bytes.is_empty()) {
        writer.pad_until(section.offset);
        writer.write(section.bytes);
    }
    writer.pad_until(end);
    writer.write_null_symbol();
    for (function, name) in functions.iter().zip(symbol_names) {
        writer.write_symbol(&Sym {
            section: Some(text_index),
            st_name: writer.string_offset(Some(name)),
            st_info: elf::SymbolInfo::new(elf::STB_GLOBAL, elf::STT_FUNC),
            st_other: Default::default(),
            st_shndx: Default::default(),
            st_value: places.code_address + function.offset,
            st_size: function.code.len() as u64,
        });
    }
    writer.write_strtab();
    writer.write_shstrtab();
    writer.write_null_section_header();
    for (section, name) in sections.iter().zip(section_names) {
        writer.write_section_header(&section_header(section, writer.section_name_offset(Some(name))));
    }
    writer.write_symtab_section_header(1);
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();

    let build_id: [u8; BUILD_ID_SIZE] = Sha1::digest(&bytes).into();
    bytes[note_range.end as usize - BUILD_ID_SIZE..][..BUILD_ID_SIZE].copy_from_slice(&build_id);
    Ok(Elf { bytes, build_id, code_offset: if places.detached { 0 } else { CODE_OFFSET }, tables })
}

fn blank_build_id_note(endian: Endianness) -> Vec<u8> {
    const OWNER: &[u8] = b"GNU\0";
    let fields = [OWNER.len() as u32, BUILD_ID_SIZE as u32, elf::NT_GNU_BUILD_ID.0];
    [fields.map(|field| endian.write_u32(field)).as_flattened(), OWNER, &[0; BUILD_ID_SIZE]].concat()
}

fn file_header(target: Target) -> FileHeader {
    FileHeader {
        os_abi: elf::ELFOSABI_NONE,
        abi_version: 0,
        e_type: elf::ET_DYN,
        e_machine: elf::Machine(target.machine),
        e_entry: 0,
        e_flags: Default::default(),
    }
}

fn section_header(section: &Section<'_>, sh_name: u32) -> SectionHeader {
    SectionHeader {
        sh_name,
        sh_type: section.kind,
        sh_flags: section.flags,
        sh_addr: section.address,
        sh_offset: section.offset,
        sh_size: section.bytes.len() as u64,
        sh_link: 0,
        sh_info: 0,
        sh_addralign: section.align,
        sh_entsize: 0,
    }
}
