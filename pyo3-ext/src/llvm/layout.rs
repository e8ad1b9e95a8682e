//! Where LLVM has put an object file's code, and the file's tables as they would be if it had linked them.

use object::{
    Object, ObjectSection, ObjectSymbol, Relocation, RelocationFlags, RelocationKind, RelocationTarget,
    SectionIndex, SectionKind, elf,
};
use rustc_hash::FxHashMap;

use super::Elf;

/// How far around a relocation the linker may rewrite an instruction.
const PATCH_BEFORE: usize = 4;
const PATCH_AFTER: usize = 8;

pub(super) struct Layout<'a> {
    elf: &'a Elf<'a>,
    code: FxHashMap<SectionIndex, u64>,
}

impl<'a> Layout<'a> {
    /// Finds each code section through a global symbol in it. A section with none is left out.
    pub(super) fn new(elf: &'a Elf<'a>, mut locate: impl FnMut(&str) -> Option<u64>) -> Self {
        let mut globals: Vec<_> = elf.symbols().filter(ObjectSymbol::is_global).collect();
        // A weak symbol may stand for another object's copy of the function.
        globals.sort_by_key(ObjectSymbol::is_weak);
        let mut code = FxHashMap::default();
        for symbol in globals {
            let section = symbol.section_index().and_then(|index| elf.section_by_index(index).ok());
            if let Some(section) = section
                && section.kind() == SectionKind::Text
                && !code.contains_key(&section.index())
                && let Some(address) = symbol.name().ok().and_then(&mut locate)
                && let Some(start) = address.checked_sub(symbol.address())
                && is_loaded_at(&section, start)
            {
                code.insert(section.index(), start);
            }
        }
        Self { elf, code }
    }

    /// Where a function runs.
    pub(super) fn address_of(&self, symbol: &impl ObjectSymbol<'a>) -> Option<u64> {
        Some(self.code.get(&symbol.section_index()?)? + symbol.address())
    }

    /// The address that [`Self::relocated`] takes every table to lie at. Any near the code would do.
    pub(super) fn tables_address(&self) -> u64 {
        self.code.values().copied().min().unwrap_or(0)
    }

    /// A copy of a section, with its pointers to code and into other tables filled in. Empty if there is none.
    pub(super) fn relocated(&self, name: &str) -> Vec<u8> {
        let Some(section) = self.elf.section_by_name(name) else { return Vec::new() };
        let mut bytes = section.data().unwrap_or_default().to_vec();
        for (offset, relocation) in section.relocations() {
            let (kind, size) = kind_and_size(&relocation);
            let place = bytes.get_mut(offset as usize..).and_then(|rest| rest.get_mut(..size));
            if let (Some(place), Some(value)) = (place, self.value(offset, kind, &relocation)) {
                place.copy_from_slice(&value.to_le_bytes()[..size]);
            }
        }
        bytes
    }

    fn value(&self, offset: u64, kind: RelocationKind, relocation: &Relocation) -> Option<u64> {
        let RelocationTarget::Symbol(index) = relocation.target() else { return None };
        let symbol = self.elf.symbol_by_index(index).ok()?;
        let target =
            self.address_of(&symbol).unwrap_or(symbol.address()).wrapping_add_signed(relocation.addend());
        match kind {
            RelocationKind::Absolute => Some(target),
            RelocationKind::Relative => Some(target.wrapping_sub(self.tables_address() + offset)),
            _ => None,
        }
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

/// Whether the memory at `address` holds the section, apart from what relocation changes.
fn is_loaded_at<'a>(section: &impl ObjectSection<'a>, address: u64) -> bool {
    let expected = section.data().unwrap_or_default();
    let mut found = vec![0; expected.len()];
    if jitperf_agent::read_memory(address as usize, &mut found).is_err() {
        return false;
    }
    for (offset, _) in section.relocations() {
        let offset = (offset as usize).min(expected.len());
        let patch = offset.saturating_sub(PATCH_BEFORE)..(offset + PATCH_AFTER).min(expected.len());
        found[patch.clone()].copy_from_slice(&expected[patch]);
    }
    found == expected
}
