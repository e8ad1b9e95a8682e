//! Function names from symbol tables.

use std::borrow::Cow;
use std::ops::Range;

use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

use super::{Binary, segments};
use crate::text::printable_bytes;

struct Symbol {
    addresses: Range<u64>,
    /// Symbols written in assembly often have no size, and then reach to the next sign of a function.
    is_sized: bool,
    is_local: bool,
    /// Whether it is from the table that survives stripping.
    is_dynamic: bool,
    /// Whether `name` is a place in the debug file. Few names are ever needed, so none is copied.
    in_debug_file: bool,
    name: Range<u32>,
}

/// In ascending order, with one for each address.
pub(super) struct Symbols(Vec<Symbol>);

impl Symbols {
    fn of(binary: &Binary) -> Self {
        let mut symbols = Vec::new();
        for (elf, in_debug_file) in binary.files().zip([false, true]) {
            let start = binary.bytes(in_debug_file).as_ptr().addr();
            for (symbol, is_dynamic) in
                elf.symbols().map(|it| (it, false)).chain(elf.dynamic_symbols().map(|it| (it, true)))
            {
                let Some(end) = end_of_code(&elf, &symbol) else { continue };
                let name = symbol.name_bytes().unwrap_or_default();
                let is_marker = symbol.kind() == SymbolKind::Unknown && name.starts_with(b"$");
                let offset = name.as_ptr().addr().wrapping_sub(start);
                if !name.is_empty()
                    && !is_marker
                    && let Ok(name_end) = u32::try_from(offset + name.len())
                {
                    let (is_sized, is_local) = (symbol.size() > 0, symbol.is_local());
                    let (addresses, name) = (symbol.address()..end, offset as u32..name_end);
                    symbols.push(Symbol { addresses, is_sized, is_local, is_dynamic, in_debug_file, name });
                }
            }
        }
        if symbols.is_empty() {
            symbols.extend(segments::exported_functions(&binary.contents).into_iter().map(
                |(addresses, name)| Symbol {
                    addresses,
                    is_sized: true,
                    is_local: false,
                    is_dynamic: true,
                    in_debug_file: false,
                    name,
                },
            ));
        }
        symbols.sort_by_key(|symbol| symbol.addresses.start);
        for aliases in symbols.chunk_by_mut(|a, b| a.addresses.start == b.addresses.start) {
            // Of several names for one function, the public and plainest is the one that people know.
            aliases.sort_by_key(|symbol| {
                let name = binary.name_of(symbol);
                let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
                (!symbol.is_sized, symbol.is_local, underscores, name.len(), symbol.is_dynamic)
            });
        }
        symbols.dedup_by(|next, kept| {
            next.addresses.start == kept.addresses.start
                || (kept.is_sized && next.addresses.end <= kept.addresses.end)
                || (kept.is_sized && !next.is_sized && kept.addresses.contains(&next.addresses.start))
        });
        Self(symbols)
    }
}

/// Where the code ends that a symbol names, if it names any.
fn end_of_code(elf: &object::File<'_>, symbol: &object::Symbol<'_, '_>) -> Option<u64> {
    let (kind, section) = (symbol.kind(), symbol.section_index()?);
    let section = || elf.section_by_index(section).ok();
    if kind != SymbolKind::Text && (kind != SymbolKind::Unknown || section()?.kind() != SectionKind::Text) {
        return None;
    }
    match symbol.size() {
        0 => section().map(|section| section.address().saturating_add(section.size())),
        size => Some(symbol.address().saturating_add(size)),
    }
}

impl Binary {
    fn bytes(&self, of_debug_file: bool) -> &[u8] {
        if of_debug_file { self.debug_file().map_or(&[], |file| &file.contents) } else { &self.contents }
    }

    fn name_of(&self, symbol: &Symbol) -> &[u8] {
        &self.bytes(symbol.in_debug_file)[symbol.name.start as usize..symbol.name.end as usize]
    }

    fn symbol_at(&self, address: u64) -> Option<&Symbol> {
        let symbols = &self.symbols.get_or_init(|| Symbols::of(self)).0;
        let below = &symbols[..symbols.partition_point(|symbol| symbol.addresses.start <= address)];
        let symbol = below.last().filter(|symbol| symbol.addresses.contains(&address))?;
        (symbol.is_sized || self.reaches(symbol, address)).then_some(symbol)
    }

    /// Stripping takes the neighbours' symbols, but leaves their unwind tables.
    fn reaches(&self, sizeless: &Symbol, address: u64) -> bool {
        /// Where there is neither a full symbol table nor an FDE to go by.
        const LONGEST_UNPROVEN: u64 = 64;
        let start = sizeless.addresses.start;
        match self.fde_below(address).filter(|code| code.end > start) {
            Some(code) => {
                code.start <= start && address < code.end && (code.start == start || !sizeless.is_dynamic)
            }
            None => !sizeless.is_dynamic || address - start < LONGEST_UNPROVEN,
        }
    }

    /// The name as the file has it, made printable.
    pub(super) fn function_at(&self, address: u64) -> Option<Cow<'_, str>> {
        self.symbol_at(address).map(|symbol| printable_bytes(self.name_of(symbol)))
    }

    pub(super) fn sized_function_at(&self, address: u64) -> Option<Range<u64>> {
        self.symbol_at(address).filter(|symbol| symbol.is_sized).map(|symbol| symbol.addresses.clone())
    }
}
