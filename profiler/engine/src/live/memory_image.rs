//! Puts an ELF file together again from a process's memory, when it has been deleted and cannot be opened.
//!
//! That gives its code, its unwind tables and its exported names. The other names were never loaded.

use std::fs::File;
use std::os::unix::fs::FileExt;

use bytes::Bytes;
use jitperf_target::{memory, procfs};
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, pod};

const PAGE: u64 = 4096;
const LARGEST_IMAGE: u64 = 1 << 30;

/// Reads the 64-bit file that has a mapping at `address`.
pub(super) fn read(pid: u32, address: u64) -> Option<Bytes> {
    let file_start = start_of_file(pid, address)?;
    let memory = memory::open(pid).ok()?;
    let mut first_page = [0; PAGE as usize];
    memory.read_exact_at(&mut first_page, file_start).ok()?;
    let header = FileHeader64::<LE>::parse(&first_page[..]).ok()?;
    let segments = header.program_headers(LE, &first_page[..]).ok()?;

    let loads: Vec<_> = segments.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD).collect();
    let bias = file_start.wrapping_sub(loads.first()?.p_vaddr(LE) & !(PAGE - 1));
    let mut image = read_segments(&memory, &loads, bias)?;
    remove_section_headers(&mut image)?;
    if let Some(dynamic) = segments.iter().find(|segment| segment.p_type(LE) == elf::PT_DYNAMIC) {
        let (offset, size) = dynamic.file_range(LE);
        remove_bias(image.get_mut(offset as usize..)?.get_mut(..size as usize)?, bias);
    }
    Some(image.into())
}

/// Where the first byte is mapped of the file that has a mapping at `address`.
fn start_of_file(pid: u32, address: u64) -> Option<u64> {
    let maps = procfs::mappings(pid).ok()?;
    let own = maps.iter().find(|map| (map.address.0..map.address.1).contains(&address))?;
    let first =
        maps.iter().rfind(|map| map.offset == 0 && map.inode == own.inode && map.address.0 <= address)?;
    Some(first.address.0)
}

fn read_segments(memory: &File, loads: &[&ProgramHeader64<LE>], bias: u64) -> Option<Vec<u8>> {
    let size = loads.iter().map(|load| load.p_offset(LE).saturating_add(load.p_filesz(LE))).max()?;
    if size > LARGEST_IMAGE {
        return None;
    }
    let mut image = vec![0; size as usize];
    for load in loads {
        let bytes = &mut image[load.p_offset(LE) as usize..][..load.p_filesz(LE) as usize];
        memory.read_exact_at(bytes, bias.wrapping_add(load.p_vaddr(LE))).ok()?;
    }
    Some(image)
}

/// The section headers were never loaded, so the file's header must not point at them.
fn remove_section_headers(image: &mut [u8]) -> Option<()> {
    let (header, _) = pod::from_bytes_mut::<FileHeader64<LE>>(image).ok()?;
    header.e_shoff = Default::default();
    header.e_shnum = Default::default();
    header.e_shstrndx = Default::default();
    Some(())
}

/// glibc's loader has added the bias to the addresses in the dynamic segment. Each entry is a tag and a value.
fn remove_bias(dynamic_segment: &mut [u8], bias: u64) {
    let (entries, _) = dynamic_segment.as_chunks_mut::<16>();
    for value in entries.iter_mut().filter_map(|entry| entry.last_chunk_mut()) {
        if let Some(address) = u64::from_le_bytes(*value).checked_sub(bias) {
            *value = address.to_le_bytes();
        }
    }
}
