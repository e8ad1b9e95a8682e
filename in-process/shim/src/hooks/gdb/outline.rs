//! An ELF object in a JIT's memory. Its section headers hold the addresses at which the code runs.

use std::ops::Range;

use object::read::elf::{ElfFile, FileHeader, SectionHeader};
use object::{
    NativeEndian, Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget,
    SectionKind, SymbolKind, elf,
};

use crate::sys;

#[cfg(target_pointer_width = "64")]
pub(super) type Header = elf::FileHeader64<NativeEndian>;
#[cfg(target_pointer_width = "32")]
pub(super) type Header = elf::FileHeader32<NativeEndian>;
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

pub(super) struct Image<'a>(ElfFile<'a, Header>);

impl<'a> Image<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Option<Self> {
        ElfFile::parse(bytes).ok().map(Self)
    }

    pub(super) fn has_unwind_table(&self) -> bool {
        self.0.section_by_name(".eh_frame").is_some_and(|section| section.size() > 0)
    }

    /// Each function's addresses and one of its names.
    pub(super) fn functions(&self) -> Vec<(Range<usize>, &'a [u8])> {
        let functions =
            self.0.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text).filter_map(|symbol| {
                let start = self.address(&symbol)? as usize;
                let name = symbol.name_bytes().ok().filter(|name| !name.is_empty())?;
                Some((start..start.checked_add(symbol.size() as usize)?, name))
            });
        let mut functions: Vec<_> = functions.collect();
        functions.sort_unstable_by_key(|(code, name)| (code.start, code.is_empty(), *name));
        functions.dedup_by_key(|(code, _)| code.start);
        functions
    }

    /// In a relocatable object, a symbol's value counts from its section, and wasmtime leaves it so in an
    /// object of another kind. A section of debug info may have an address too, but what points into it is an
    /// offset.
    fn address(&self, symbol: &impl ObjectSymbol<'a>) -> Option<u64> {
        let section = self.0.section_by_index(symbol.section_index()?).ok()?;
        let is_relative = section.kind() == SectionKind::Text
            && (self.0.kind() == ObjectKind::Relocatable || symbol.address() < section.address());
        Some(symbol.address().wrapping_add(if is_relative { section.address() } else { 0 }))
    }

    /// A section of debug info with its relocations done, which JITs leave to the debugger.
    pub(super) fn relocated(&self, name: &str) -> Vec<u8> {
        let Some(section) = self.0.section_by_name(name) else { return Vec::new() };
        let mut bytes = section.data().unwrap_or_default().to_vec();
        for (offset, relocation) in section.relocations() {
            self.relocate(&mut bytes, offset as usize, &relocation);
        }
        bytes
    }

    fn relocate(&self, bytes: &mut [u8], offset: usize, relocation: &object::Relocation) -> Option<()> {
        let (RelocationKind::Absolute, RelocationTarget::Symbol(symbol)) =
            (relocation.kind(), relocation.target())
        else {
            return None;
        };
        let place = bytes.get_mut(offset..)?.get_mut(..usize::from(relocation.size() / 8).min(8))?;
        let mut addend = relocation.addend().to_le_bytes();
        if relocation.has_implicit_addend() {
            addend[..place.len()].copy_from_slice(place);
        }
        let value =
            self.address(&self.0.symbol_by_index(symbol).ok()?)?.wrapping_add(u64::from_le_bytes(addend));
        place.copy_from_slice(&value.to_le_bytes()[..place.len()]);
        Some(())
    }
}
