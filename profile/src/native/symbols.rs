//! Function names from symbol tables.

use std::borrow::Cow;
use std::ops::Range;

use cpp_demangle::DemangleOptions;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

use super::Binary;
use crate::text::printable_bytes;

struct Symbol {
    addresses: Range<u64>,
    /// Symbols written in assembly often have no size, and are taken to reach to the next.
    is_sized: bool,
    name: Box<[u8]>,
}

/// In ascending order, with one for each address.
pub(super) struct Symbols(Vec<Symbol>);

impl Symbols {
    fn of(binary: &Binary) -> Self {
        let mut ranked = Vec::new();
        for elf in binary.files() {
            for symbol in elf.symbols().chain(elf.dynamic_symbols()) {
                let Some(section) = symbol.section_index().and_then(|index| elf.section_by_index(index).ok())
                else {
                    continue;
                };
                let name = symbol.name_bytes().unwrap_or_default();
                let is_label = symbol.kind() == SymbolKind::Unknown
                    && section.kind() == SectionKind::Text
                    && !name.starts_with(b"$");
                if name.is_empty() || !(symbol.kind() == SymbolKind::Text || is_label) {
                    continue;
                }
                let is_sized = symbol.size() > 0;
                let end = if is_sized {
                    symbol.address().saturating_add(symbol.size())
                } else {
                    section.address().saturating_add(section.size())
                };
                // Of several names for one function, the public and plainest is the one that people know.
                let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
                let rank = (symbol.address(), !is_sized, symbol.is_local(), underscores, name.len());
                ranked.push((rank, Symbol { addresses: symbol.address()..end, is_sized, name: name.into() }));
            }
        }
        ranked.sort_by_key(|&(rank, _)| rank);
        let mut symbols: Vec<_> = ranked.into_iter().map(|(_, symbol)| symbol).collect();
        symbols.dedup_by(|next, kept| {
            next.addresses.start == kept.addresses.start
                || (kept.is_sized && next.addresses.end <= kept.addresses.end)
                || (kept.is_sized && !next.is_sized && kept.addresses.contains(&next.addresses.start))
        });
        Self(symbols)
    }
}

impl Binary {
    fn symbol_at(&self, address: u64) -> Option<&Symbol> {
        let symbols = &self.symbols.get_or_init(|| Symbols::of(self)).0;
        let below = &symbols[..symbols.partition_point(|symbol| symbol.addresses.start <= address)];
        below.last().filter(|symbol| symbol.addresses.contains(&address))
    }

    /// The name as the file has it, made printable.
    pub(crate) fn function_at(&self, address: u64) -> Option<Cow<'_, str>> {
        self.symbol_at(address).map(|symbol| printable_bytes(&symbol.name))
    }

    pub(super) fn sized_function_at(&self, address: u64) -> Option<Range<u64>> {
        self.symbol_at(address).filter(|symbol| symbol.is_sized).map(|symbol| symbol.addresses.clone())
    }
}

/// A Rust or C++ name as its author wrote it, without parameters. Other names stay as they are.
pub(crate) fn demangle(name: &str) -> String {
    let cpp = || {
        let symbol =
            cpp_demangle::Symbol::new(name.split('@').next().filter(|name| name.starts_with("_Z"))?).ok()?;
        symbol.demangle_with_options(&DemangleOptions::new().no_params().no_return_type()).ok()
    };
    let rust = rustc_demangle::try_demangle(name).ok().map(|symbol| format!("{symbol:#}"));
    // Mangling can spell characters that were not there to be escaped.
    rust.or_else(cpp).map_or_else(|| name.to_owned(), |plain| crate::printable(&plain).into_owned())
}
