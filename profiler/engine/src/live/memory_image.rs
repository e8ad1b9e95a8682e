//! Puts an ELF file together again from a process's memory, when it has been deleted and cannot be opened.
//!
//! That gives its code, its unwind tables and its exported names. The other names were never loaded.

use std::os::unix::fs::FileExt;

use bytes::Bytes;
use jitperf_target::{memory, procfs};
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, pod};

const LARGEST: u64 = 1 << 30;

/// The 64-bit file that has a mapping at `address`.
pub(super) fn read(pid: u32, address: u64) -> Option<Bytes> {
    let maps = procfs::mappings(pid).ok()?;
    let own = maps.iter().find(|map| (map.address.0..map.address.1).contains(&address))?;
    let is_start = |map: &&_| matches!(map, procfs::MemoryMap { offset: 0, .. });
    let first =
        maps.iter().filter(is_start).rfind(|map| map.inode == own.inode && map.address.0 <= address)?;
    let memory = memory::open(pid).ok()?;
    let mut start = [0; 4096];
    memory.read_exact_at(&mut start, first.address.0).ok()?;

    let segments = FileHeader64::<LE>::parse(&start[..]).ok()?.program_headers(LE, &start[..]).ok()?;
    let loads = || segments.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD);
    let bias = first.address.0.wrapping_sub(loads().next()?.p_vaddr(LE) & !0xfff);
    let size = loads().map(|load| load.p_offset(LE).saturating_add(load.p_filesz(LE))).max()?;
    let mut image = vec![0; Some(size).filter(|&size| size <= LARGEST)? as usize];
    for load in loads() {
        let bytes = &mut image[load.p_offset(LE) as usize..][..load.p_filesz(LE) as usize];
        memory.read_exact_at(bytes, bias.wrapping_add(load.p_vaddr(LE))).ok()?;
    }

    let header = pod::from_bytes_mut::<FileHeader64<LE>>(&mut image).ok()?.0;
    (header.e_shoff, header.e_shnum, header.e_shstrndx) = Default::default();
    // glibc's loader has added the bias to the addresses of the dynamic tables.
    if let Some((offset, size)) =
        segments.iter().find(|it| it.p_type(LE) == elf::PT_DYNAMIC).map(|it| it.file_range(LE))
    {
        let entries = image.get_mut(offset as usize..)?.get_mut(..size as usize)?.as_chunks_mut::<16>().0;
        for value in entries.iter_mut().filter_map(|entry| entry.last_chunk_mut()) {
            let address = u64::from_le_bytes(*value);
            *value = address.checked_sub(bias).unwrap_or(address).to_le_bytes();
        }
    }
    Some(image.into())
}
