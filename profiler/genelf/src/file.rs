//! Puts the sections, symbols and headers together.

use object::elf::{self, SectionFlags, SectionType};
use object::write::StringId;
use object::write::elf::{FileHeader, ProgramHeader, SectionHeader, Sym, Writer};
use object::{Endian, Endianness};
use sha1::{Digest, Sha1};

use crate::dwarf::DebugSection;
use crate::layout::{CODE_OFFSET, FileLayout};
use crate::tables::UnwindTables;
use crate::{Elf, ElfFunction, ElfTarget};

const BUILD_ID_SIZE: usize = 20;
/// This leaves room before the note for the file header and five program headers.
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

    fn text(address: u64, offset: u64, bytes: &'a [u8]) -> Self {
        Self {
            flags: elf::SHF_ALLOC | elf::SHF_EXECINSTR,
            ..Self::loaded(".text", address, offset, 1, bytes)
        }
    }
}

pub(crate) fn write(
    target: ElfTarget,
    functions: &[ElfFunction<'_>],
    layout: &FileLayout,
    tables: Option<&UnwindTables>,
    debug: &[DebugSection],
) -> object::write::Result<Elf> {
    let endian = if target.big_endian { Endianness::Big } else { Endianness::Little };
    let note = blank_build_id_note(endian);
    let note_range = NOTE_OFFSET..NOTE_OFFSET + note.len() as u64;
    let mut code = vec![0; layout.code_size as usize];
    for function in functions {
        code[function.offset as usize..][..function.code.len()].copy_from_slice(function.code);
    }

    let mut sections = Vec::new();
    if layout.is_detached {
        // perf turns addresses into mapping offsets by the first section of this name.
        sections.push(Section::text(layout.code_address, 0, &[]));
    }
    sections.push(Section {
        kind: elf::SHT_NOTE,
        ..Section::loaded(".note.gnu.build-id", NOTE_OFFSET, NOTE_OFFSET, 4, &note)
    });
    sections.push(Section::text(layout.code_address, CODE_OFFSET, &code));
    // Index 0 is the null section, which is not in the list.
    let text_index = sections.len() as u32;
    let mut end = layout.tables_offset;
    if let Some(tables) = tables {
        let FileLayout { tables_address: address, tables_offset: offset, .. } = *layout;
        let distance = tables.eh_frame_offset;
        sections.push(Section::loaded(".eh_frame_hdr", address, offset, 4, &tables.header));
        sections.push(Section::loaded(
            ".eh_frame",
            address + distance,
            offset + distance,
            4,
            &tables.eh_frame,
        ));
        end += tables.size() + TABLES_SLACK;
    }
    if layout.allocates_only_code {
        // The header serves only those who find the tables in memory.
        sections.retain(|section| section.name != ".eh_frame_hdr");
        for section in sections.iter_mut().filter(|section| section.name != ".text") {
            section.flags = SectionFlags(0);
        }
    }
    let tables_range = layout.tables_offset..end;
    for DebugSection { name, bytes } in debug {
        sections.push(Section { flags: SectionFlags(0), ..Section::loaded(name, 0, end, 1, bytes) });
        end += bytes.len() as u64;
    }

    let segments = layout.segments(note_range.clone(), tables);
    let parts = FileParts {
        segments,
        sections,
        end_of_sections: end,
        text_index,
        code_address: layout.code_address,
        functions,
    };
    let mut bytes = Vec::new();
    parts.write(target, &mut Writer::new(endian, target.is_64, &mut bytes))?;

    let build_id: [u8; BUILD_ID_SIZE] = Sha1::digest(&bytes).into();
    bytes[note_range.end as usize - BUILD_ID_SIZE..][..BUILD_ID_SIZE].copy_from_slice(&build_id);
    let code_offset = if layout.is_detached { 0 } else { CODE_OFFSET };
    Ok(Elf { bytes, build_id, code_offset, tables: tables_range })
}

/// All that goes into a file, with the place of each section decided.
struct FileParts<'a> {
    segments: Vec<ProgramHeader>,
    sections: Vec<Section<'a>>,
    /// The file offset at which the symbol table can follow.
    end_of_sections: u64,
    /// The index of the section that has the code.
    text_index: u32,
    code_address: u64,
    functions: &'a [ElfFunction<'a>],
}

/// The entries in the string tables, in the order of the sections and of the functions.
struct ReservedNames {
    sections: Vec<StringId>,
    symbols: Vec<StringId>,
}

impl<'a> FileParts<'a> {
    /// `object`'s writer needs room reserved for every part before it writes any, and in the same order.
    fn reserve(&self, writer: &mut Writer<'a>) -> object::write::Result<ReservedNames> {
        let mut names = ReservedNames { sections: Vec::new(), symbols: Vec::new() };
        writer.reserve_file_header();
        writer.reserve_program_headers(self.segments.len() as u32);
        writer.reserve_until(self.end_of_sections);
        writer.reserve_null_section_index();
        for section in &self.sections {
            writer.reserve_section_index();
            names.sections.push(writer.add_section_name(section.name.as_bytes()));
        }
        writer.reserve_null_symbol_index();
        for function in self.functions {
            writer.reserve_symbol_index(None);
            names.symbols.push(writer.add_string(function.name));
        }
        writer.reserve_symtab_section_index();
        writer.reserve_strtab_section_index();
        writer.reserve_shstrtab_section_index();
        writer.reserve_symtab();
        writer.reserve_strtab()?;
        writer.reserve_shstrtab()?;
        writer.reserve_section_headers();
        Ok(names)
    }

    fn write(&self, target: ElfTarget, writer: &mut Writer<'a>) -> object::write::Result<()> {
        let names = self.reserve(writer)?;
        writer.write_file_header(&file_header(target))?;
        writer.write_align_program_headers();
        for segment in &self.segments {
            writer.write_program_header(segment);
        }
        for section in self.sections.iter().filter(|section| !section.bytes.is_empty()) {
            writer.pad_until(section.offset);
            writer.write(section.bytes);
        }
        writer.pad_until(self.end_of_sections);
        writer.write_null_symbol();
        for (function, name) in self.functions.iter().zip(names.symbols) {
            let name = writer.string_offset(Some(name));
            writer.write_symbol(&function_symbol(function, name, self.text_index, self.code_address));
        }
        writer.write_strtab();
        writer.write_shstrtab();
        writer.write_null_section_header();
        for (section, name) in self.sections.iter().zip(names.sections) {
            writer.write_section_header(&section_header(section, writer.section_name_offset(Some(name))));
        }
        writer.write_symtab_section_header(1);
        writer.write_strtab_section_header();
        writer.write_shstrtab_section_header();
        Ok(())
    }
}

fn blank_build_id_note(endian: Endianness) -> Vec<u8> {
    const OWNER: &[u8] = b"GNU\0";
    let fields = [OWNER.len() as u32, BUILD_ID_SIZE as u32, elf::NT_GNU_BUILD_ID.0];
    [fields.map(|field| endian.write_u32(field)).as_flattened(), OWNER, &[0; BUILD_ID_SIZE]].concat()
}

/// The function's offset counts from `code_address`.
pub(crate) fn function_symbol(
    function: &ElfFunction<'_>,
    st_name: u32,
    section: u32,
    code_address: u64,
) -> Sym {
    Sym {
        section: Some(section),
        st_name,
        st_info: elf::SymbolInfo::new(elf::STB_GLOBAL, elf::STT_FUNC),
        st_other: Default::default(),
        st_shndx: Default::default(),
        st_value: code_address + function.offset,
        st_size: function.size,
    }
}

pub(crate) fn file_header(target: ElfTarget) -> FileHeader {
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
