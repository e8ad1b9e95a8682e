//! Where an object's code runs, and its tables as they would be if the JIT had linked them.

use std::collections::BTreeMap;
use std::ops::Range;

use object::read::elf::ElfFile;
use object::{
    NativeEndian, Object, ObjectKind, ObjectSection, ObjectSymbol, Relocation, RelocationFlags,
    RelocationKind, RelocationTarget, SectionIndex, SectionKind, SymbolKind, elf,
};

/// The ELF header of this CPU.
#[cfg(target_pointer_width = "64")]
pub type Header = elf::FileHeader64<NativeEndian>;
/// The ELF header of this CPU.
#[cfg(target_pointer_width = "32")]
pub type Header = elf::FileHeader32<NativeEndian>;

/// An object for this CPU.
pub type Elf<'a> = ElfFile<'a, Header>;

/// An object, and where its sections of code run.
pub struct Image<'a> {
    elf: Elf<'a>,
    /// By section number.
    code: BTreeMap<usize, u64>,
}

impl<'a> Image<'a> {
    /// An object whose section headers hold the addresses, as those have that a JIT lists for debuggers.
    pub fn with_addresses(elf: Elf<'a>) -> Self {
        let code = elf.sections().filter(|section| section.kind() == SectionKind::Text);
        let code: Vec<_> = code.map(|section| (section.index(), section.address())).collect();
        Self::placed(elf, code)
    }

    /// An object whose sections of code run at these addresses. The code of any other is left out.
    pub fn placed(elf: Elf<'a>, code: impl IntoIterator<Item = (SectionIndex, u64)>) -> Self {
        let mut image = Self { elf, code: BTreeMap::new() };
        image.code.extend(code.into_iter().map(|(index, address)| (index.0, address)));
        image
    }

    /// Whether it has an `.eh_frame` that is not empty.
    pub fn has_unwind_table(&self) -> bool {
        self.elf.section_by_name(".eh_frame").is_some_and(|section| section.size() > 0)
    }

    /// Each function's addresses and one of its symbols, by address.
    pub fn functions(&self) -> Vec<(Range<usize>, &'a [u8])> {
        let symbols = self.elf.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
        let functions = symbols.filter_map(|symbol| {
            let start = self.address_of_code(&symbol)? as usize;
            let name = symbol.name_bytes().ok().filter(|name| !name.is_empty())?;
            Some((start..start.checked_add(symbol.size() as usize)?, name))
        });
        let mut functions: Vec<_> = functions.collect();
        functions.sort_unstable_by_key(|(code, name)| (code.start, code.is_empty(), *name));
        functions.dedup_by_key(|(code, _)| code.start);
        functions
    }

    /// In a relocatable object, a symbol's value counts from its section, and wasmtime leaves it so in an
    /// object of another kind.
    fn address_of_code(&self, symbol: &impl ObjectSymbol<'a>) -> Option<u64> {
        let section = *self.code.get(&symbol.section_index()?.0)?;
        let is_relative = self.elf.kind() == ObjectKind::Relocatable || symbol.address() < section;
        Some(symbol.address().wrapping_add(if is_relative { section } else { 0 }))
    }

    /// The address that [`Image::relocated`] takes every table to lie at. Any near the code would do.
    pub fn tables_address(&self) -> u64 {
        self.code.values().next().copied().unwrap_or(0)
    }

    /// A copy of a section, with its pointers to code and into other tables filled in. Empty if there is none.
    pub fn relocated(&self, name: &str) -> Vec<u8> {
        let Some(section) = self.elf.section_by_name(name) else { return Vec::new() };
        let mut bytes = section.data().unwrap_or_default().to_vec();
        for (offset, relocation) in section.relocations() {
            self.relocate(&mut bytes, offset, &relocation);
        }
        bytes
    }

    fn relocate(&self, bytes: &mut [u8], offset: u64, relocation: &Relocation) -> Option<()> {
        let RelocationTarget::Symbol(symbol) = relocation.target() else { return None };
        let symbol = self.elf.symbol_by_index(symbol).ok()?;
        let (kind, size) = kind_and_size(relocation);
        let place = bytes.get_mut(offset as usize..)?.get_mut(..size)?;
        let mut addend = relocation.addend().to_le_bytes();
        if relocation.has_implicit_addend() {
            addend[..size].copy_from_slice(place);
        }
        // A section of debug info may have an address too, but what points into it is an offset.
        let target = self.address_of_code(&symbol).unwrap_or(symbol.address());
        let origin = match kind {
            RelocationKind::Absolute => 0,
            RelocationKind::Relative => self.tables_address().wrapping_add(offset),
            _ => return None,
        };
        let value = target.wrapping_add(u64::from_le_bytes(addend)).wrapping_sub(origin);
        place.copy_from_slice(&value.to_le_bytes()[..size]);
        Some(())
    }
}

/// How a relocation is computed, and how many bytes it fills.
fn kind_and_size(relocation: &Relocation) -> (RelocationKind, usize) {
    match relocation.flags() {
        // Unwind tables in the large code model use this one, which `object` does not classify.
        RelocationFlags::Elf { r_type: elf::R_X86_64_PC64 } if cfg!(target_arch = "x86_64") => {
            (RelocationKind::Relative, 8)
        }
        _ => (relocation.kind(), usize::from(relocation.size() / 8).min(8)),
    }
}
