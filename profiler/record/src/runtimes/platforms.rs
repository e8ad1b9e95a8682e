//! Makes one entry of `LD_PRELOAD` right for every loader.
//!
//! glibc replaces `$PLATFORM` in it by the name of the program's CPU. So programs for other CPUs, such as 32-bit ones,
//! get an empty library of their own kind, where ours would make their loader complain. musl's loader would refuse to
//! start a program with ours. It takes the entry as it stands, finds no such file, and says nothing.

use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use object::write::elf::{FileHeader, ProgramHeader, Writer};
use object::{Endianness, elf};

use super::shim::{self, NAME};
use crate::directories;

/// Rust's name for a CPU, its number in ELF files, whether it has 64 bits, and glibc's names.
const CPUS: [(&str, elf::Machine, bool, &[&str]); 4] = [
    ("x86_64", elf::EM_X86_64, true, &["x86_64", "haswell", "xeon_phi"]),
    ("x86", elf::EM_386, false, &["i586", "i686"]),
    ("aarch64", elf::EM_AARCH64, true, &["aarch64"]),
    ("arm", elf::EM_ARM, false, &["v7l", "v8l"]),
];

/// Makes a folder for each platform beside the library, and gives the entry.
pub(super) fn entry_for(library: &Path) -> io::Result<PathBuf> {
    for (cpu, machine, is_64, platforms) in CPUS {
        for folder in platforms.iter().map(|platform| library.with_file_name(platform)) {
            directories::create_public(&folder)?;
            if cpu != std::env::consts::ARCH {
                shim::put(&folder, &empty_library(machine, is_64).map_err(io::Error::other)?)?;
            } else if let Err(error) = symlink(Path::new("..").join(NAME), folder.join(NAME))
                && error.kind() != io::ErrorKind::AlreadyExists
            {
                return Err(error);
            }
        }
    }
    Ok(library.with_file_name("$PLATFORM").join(NAME))
}

fn empty_library(machine: elf::Machine, is_64: bool) -> object::write::Result<Vec<u8>> {
    /// Zeros that serve as the table of symbols and as that of strings.
    const TABLES: u64 = 32;
    const LARGEST_PAGE: u64 = 64 << 10;
    let mut bytes = Vec::new();
    let mut writer = Writer::new(Endianness::Little, is_64, &mut bytes);
    writer.reserve_file_header();
    writer.reserve_program_headers(3);
    let dynamic = writer.reserve_dynamic(3);
    let tables = writer.reserve(TABLES, 1);
    let end = tables + TABLES;

    writer.write_file_header(&FileHeader {
        os_abi: elf::ELFOSABI_NONE,
        abi_version: 0,
        e_type: elf::ET_DYN,
        e_machine: machine,
        e_entry: 0,
        e_flags: Default::default(),
    })?;
    writer.write_align_program_headers();
    // Without the third, the loader would make the program's stack executable.
    for (p_type, start, end) in
        [(elf::PT_LOAD, 0, end), (elf::PT_DYNAMIC, dynamic, tables), (elf::PT_GNU_STACK, 0, 0)]
    {
        writer.write_program_header(&ProgramHeader {
            p_type,
            p_flags: elf::PF_R | elf::PF_W,
            p_offset: start,
            p_vaddr: start,
            p_paddr: start,
            p_filesz: end - start,
            p_memsz: end - start,
            p_align: if p_type == elf::PT_LOAD { LARGEST_PAGE } else { 1 },
        });
    }
    writer.write_align_dynamic();
    for (tag, value) in [(elf::DT_STRTAB, tables), (elf::DT_SYMTAB, tables), (elf::DT_NULL, 0)] {
        writer.write_dynamic(tag, value)?;
    }
    writer.pad_until(end);
    Ok(bytes)
}
