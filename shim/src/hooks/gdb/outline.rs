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
    pub(super) place: Range<usize>,
    pub(super) code: Vec<Range<usize>>,
}

impl Outline {
    pub(super) fn read(place: Range<usize>) -> Option<Self> {
        let header = sys::read_value::<Header>(place.start).filter(FileHeader::is_supported)?;
        let table = place.start.checked_add(header.e_shoff(NativeEndian) as usize)?;
        let table = sys::read_bytes(table, usize::from(header.e_shnum(NativeEndian)) * size_of::<Section>())?;
        let sections = table.chunks_exact(size_of::<Section>());
        let sections = sections.filter_map(|bytes| Some(object::from_bytes::<Section>(bytes).ok()?.0));
        let code = sections
            .filter(|section| section.sh_flags(NativeEndian).contains(elf::SHF_EXECINSTR))
            .map(|section| {
                let start = section.sh_addr(NativeEndian) as usize;
                start..start.saturating_add(section.sh_size(NativeEndian) as usize)
            });
        Some(Self { place, code: code.filter(|code| !code.is_empty()).collect() })
    }

    pub(super) fn copy(&self) -> Option<Vec<u8>> {
        let is_still_there = Self::read(self.place.clone()).is_some_and(|now| now.code == self.code);
        (is_still_there && self.place.len() <= MAX_SIZE)
            .then(|| sys::read_bytes(self.place.start, self.place.len()))?
    }
}
