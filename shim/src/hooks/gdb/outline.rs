//! An ELF object in a JIT's memory. Its section headers hold the addresses at which the code runs.

use std::ops::Range;

use jitperf_object::Header;
use object::read::elf::{FileHeader, SectionHeader};
use object::{NativeEndian, elf};

use crate::sys;

type Section = <Header as FileHeader>::SectionHeader;

const MAX_SIZE: usize = 1 << 30;

/// As much of an object as can be known without a copy of it.
pub(super) struct Outline {
    /// Where the object itself lies.
    pub(super) place: Range<usize>,
    /// Where its sections of code run.
    pub(super) code: Vec<Range<usize>>,
}

impl Outline {
    pub(super) fn read(place: Range<usize>) -> Option<Self> {
        let header = sys::read_value::<Header>(place.start).filter(FileHeader::is_supported)?;
        let table_address = place.start.checked_add(header.e_shoff(NativeEndian) as usize)?;
        let table_size = usize::from(header.e_shnum(NativeEndian)) * size_of::<Section>();
        let table = sys::read_bytes(table_address, table_size)?;
        let mut code = Vec::new();
        for bytes in table.chunks_exact(size_of::<Section>()) {
            let Ok((section, _rest)) = object::from_bytes::<Section>(bytes) else { continue };
            let start = section.sh_addr(NativeEndian) as usize;
            let end = start.saturating_add(section.sh_size(NativeEndian) as usize);
            if section.sh_flags(NativeEndian).contains(elf::SHF_EXECINSTR) && start < end {
                code.push(start..end);
            }
        }
        Some(Self { place, code })
    }

    /// The object's bytes, unless the JIT has replaced the object since it was outlined.
    pub(super) fn copy(&self) -> Option<Vec<u8>> {
        let is_still_there = Self::read(self.place.clone()).is_some_and(|now| now.code == self.code);
        if !is_still_there || self.place.len() > MAX_SIZE {
            return None;
        }
        sys::read_bytes(self.place.start, self.place.len())
    }
}
