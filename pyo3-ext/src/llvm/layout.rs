//! Finds where LLVM has put an object file's code.

use jitperf_object::Elf;
use object::{Object, ObjectSection, ObjectSymbol, SectionIndex, SectionKind};
use rustc_hash::FxHashMap;

/// How far around a relocation the linker may rewrite an instruction.
const PATCH_BEFORE: usize = 4;
const PATCH_AFTER: usize = 8;

/// Finds each code section through a global symbol in it. A section with none is left out.
pub(super) fn code_sections(
    elf: &Elf<'_>,
    mut locate: impl FnMut(&str) -> Option<u64>,
) -> FxHashMap<SectionIndex, u64> {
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
    code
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
