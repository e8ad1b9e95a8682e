//! The file for a debugger: it describes code at the addresses where it runs, and holds none of that code.
//!
//! A debugger gives each address to one allocated section, so a section that covers other code hides that code. Here
//! only the functions themselves are allocated, with a section for each run of them.

use std::ops::Range;

use object::elf::{self, SectionFlags};
use object::write::elf::{SectionHeader, Writer};
use object::{Endianness, write};

use crate::dwarf::DebugSection;
use crate::file::{file_header, function_symbol};
use crate::{ElfFunction, ElfTarget};

/// The addresses of the functions, with neighbours that touch joined.
pub(crate) fn runs(functions: &[ElfFunction<'_>]) -> Vec<Range<u64>> {
    let mut runs = Vec::<Range<u64>>::new();
    for function in functions {
        match runs.last_mut() {
            Some(last) if last.end == function.offset => last.end += function.size,
            _ => runs.push(function.offset..function.offset + function.size),
        }
    }
    runs
}

/// `descriptions` are the sections of DWARF and of unwind rules.
pub(crate) fn write(
    target: ElfTarget,
    functions: &[ElfFunction<'_>],
    descriptions: &[DebugSection],
) -> write::Result<Vec<u8>> {
    let endian = if target.big_endian { Endianness::Big } else { Endianness::Little };
    let runs = runs(functions);
    let align = u64::from(target.word_size());
    // Index 0 is the null section, and the runs come right after it.
    let section_of =
        |function: &ElfFunction<'_>| runs.partition_point(|run| run.start <= function.offset) as u32;
    let run_names: Vec<_> = (0..runs.len()).map(name_of_run).collect();
    let mut bytes = Vec::new();
    let mut writer = Writer::new(endian, target.is_64, &mut bytes);

    // `object`'s writer needs room reserved for every part before it writes any, and in the same order.
    writer.reserve_file_header();
    writer.reserve_null_section_index();
    let mut run_name_ids = Vec::new();
    for name in &run_names {
        writer.reserve_section_index();
        run_name_ids.push(writer.add_section_name(name.as_bytes()));
    }
    let mut places = Vec::new();
    for section in descriptions {
        writer.reserve_section_index();
        let name = writer.add_section_name(section.name.as_bytes());
        places.push((name, writer.reserve(section.bytes.len() as u64, align)));
    }
    writer.reserve_null_symbol_index();
    let mut symbol_names = Vec::new();
    for function in functions {
        writer.reserve_symbol_index(Some(write::elf::SectionIndex(section_of(function))));
        symbol_names.push(writer.add_string(function.name));
    }
    writer.reserve_symtab_section_index();
    if writer.symtab_shndx_needed() {
        writer.reserve_symtab_shndx_section_index();
    }
    writer.reserve_strtab_section_index();
    writer.reserve_shstrtab_section_index();
    writer.reserve_symtab();
    writer.reserve_symtab_shndx();
    writer.reserve_strtab()?;
    writer.reserve_shstrtab()?;
    writer.reserve_section_headers();

    writer.write_file_header(&file_header(target))?;
    for (section, &(_, offset)) in descriptions.iter().zip(&places) {
        writer.pad_until(offset);
        writer.write(&section.bytes);
    }
    writer.write_null_symbol();
    for (function, name) in functions.iter().zip(symbol_names) {
        let name = writer.string_offset(Some(name));
        writer.write_symbol(&function_symbol(function, name, section_of(function), 0));
    }
    writer.write_symtab_shndx();
    writer.write_strtab();
    writer.write_shstrtab();

    writer.write_null_section_header();
    for (run, name) in runs.iter().zip(run_name_ids) {
        writer.write_section_header(&SectionHeader {
            sh_type: elf::SHT_NOBITS,
            sh_flags: elf::SHF_ALLOC | elf::SHF_EXECINSTR,
            sh_addr: run.start,
            ..unallocated(writer.section_name_offset(Some(name)), 0, run.end - run.start)
        });
    }
    for (section, (name, offset)) in descriptions.iter().zip(places) {
        let name = writer.section_name_offset(Some(name));
        writer.write_section_header(&unallocated(name, offset, section.bytes.len() as u64));
    }
    writer.write_symtab_section_header(1);
    writer.write_symtab_shndx_section_header();
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
    Ok(bytes)
}

/// LLDB 14 finds a symbol's section by its name, so each name is used once.
fn name_of_run(index: usize) -> String {
    if index == 0 { ".text".to_owned() } else { format!(".text.{index}") }
}

fn unallocated(sh_name: u32, sh_offset: u64, sh_size: u64) -> SectionHeader {
    SectionHeader {
        sh_name,
        sh_type: elf::SHT_PROGBITS,
        sh_flags: SectionFlags(0),
        sh_addr: 0,
        sh_offset,
        sh_size,
        sh_link: 0,
        sh_info: 0,
        sh_addralign: 1,
        sh_entsize: 0,
    }
}
