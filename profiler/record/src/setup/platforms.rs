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
use crate::{directories, machine};

struct Platform {
    /// As in [`std::env::consts::ARCH`].
    cpu: &'static str,
    machine: elf::Machine,
    is_64: bool,
    /// What glibc may put in place of `$PLATFORM`.
    names: &'static [&'static str],
}

const PLATFORMS: [Platform; 4] = [
    Platform {
        cpu: "x86_64",
        machine: elf::EM_X86_64,
        is_64: true,
        names: &["x86_64", "haswell", "xeon_phi"],
    },
    Platform { cpu: "x86", machine: elf::EM_386, is_64: false, names: &["i586", "i686"] },
    Platform { cpu: "aarch64", machine: elf::EM_AARCH64, is_64: true, names: &["aarch64"] },
    Platform { cpu: "arm", machine: elf::EM_ARM, is_64: false, names: &["v7l", "v8l"] },
];

/// Makes a folder for each platform beside the library, and gives the entry.
pub(super) fn entry_for(library: &Path) -> io::Result<PathBuf> {
    if machine::is_gvisor() {
        return entry_without_platform(library);
    }
    for platform in &PLATFORMS {
        for folder in platform.names.iter().map(|name| library.with_file_name(name)) {
            if platform.cpu == std::env::consts::ARCH {
                link_in(&folder, Path::new(".."))?;
            } else {
                directories::create_public(&folder)?;
                shim::put(&folder, &empty_library(platform).map_err(io::Error::other)?)?;
            }
        }
    }
    Ok(library.with_file_name("$PLATFORM").join(NAME))
}

/// gVisor does not tell the loader its platform, and runs programs for only one. glibc replaces `$LIB` there, by the
/// name that the distribution has for its folder of libraries.
fn entry_without_platform(library: &Path) -> io::Result<PathBuf> {
    let debians_name = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    for (name, way_back) in [("lib", ".."), ("lib64", ".."), (&debians_name, "../..")] {
        link_in(&library.with_file_name(name), Path::new(way_back))?;
    }
    Ok(library.with_file_name("$LIB").join(NAME))
}

/// Makes a folder with a link to the library, which is in the folder that `way_back` leads to from there.
fn link_in(folder: &Path, way_back: &Path) -> io::Result<()> {
    directories::create_public(folder)?;
    match symlink(way_back.join(NAME), folder.join(NAME)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}

fn empty_library(platform: &Platform) -> object::write::Result<Vec<u8>> {
    /// Zeros that serve as the table of symbols and as that of strings.
    const TABLES: u64 = 32;
    const LARGEST_PAGE: u64 = 64 << 10;
    let mut bytes = Vec::new();
    let mut writer = Writer::new(Endianness::Little, platform.is_64, &mut bytes);
    writer.reserve_file_header();
    writer.reserve_program_headers(3);
    let dynamic = writer.reserve_dynamic(3);
    let tables = writer.reserve(TABLES, 1);
    let end = tables + TABLES;

    writer.write_file_header(&FileHeader {
        os_abi: elf::ELFOSABI_NONE,
        abi_version: 0,
        e_type: elf::ET_DYN,
        e_machine: platform.machine,
        e_entry: 0,
        e_flags: Default::default(),
    })?;
    writer.write_align_program_headers();
    // Without `PT_GNU_STACK`, the loader would make the program's stack executable.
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
