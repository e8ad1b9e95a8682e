//! Function names from symbol tables.

use std::borrow::Cow;
use std::ops::Range;

use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

use super::go_table::GoTable;
use super::{Binary, segments};
use crate::text::printable_bytes;

/// How far a dynamic symbol without a size reaches, if there is no FDE to go by.
const MAX_UNSIZED_REACH: u64 = 64;

struct FunctionSymbol {
    addresses: Range<u64>,
    /// Symbols written in assembly often have no size. `addresses` then reaches to the end of the section, and
    /// [`Binary::reaches`] decides where the function ends.
    is_sized: bool,
    is_local: bool,
    table: SymbolTable,
    file: SymbolFile,
    /// The offsets of the name in `file`. Few names are ever needed, so none is copied.
    name: Range<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SymbolTable {
    /// `.symtab`, which lists every function.
    Full,
    /// `.dynsym`, which survives stripping, and lists only exported functions.
    Dynamic,
}

#[derive(Clone, Copy)]
enum SymbolFile {
    Binary,
    DebugFile,
    /// The file in `.gnu_debugdata`.
    MiniDebugInfo,
}

/// A binary's functions in order of address, with one symbol for each.
pub(super) struct SymbolIndex(Vec<FunctionSymbol>);

impl SymbolIndex {
    fn of(binary: &Binary) -> Self {
        let mut symbols = listed_symbols(binary);
        if symbols.is_empty() {
            symbols = exported_symbols(binary);
        }
        if symbols.iter().all(|symbol| symbol.table == SymbolTable::Dynamic) {
            symbols.extend(go_symbols(binary));
        }
        symbols.sort_by_key(|symbol| symbol.addresses.start);
        for aliases in symbols.chunk_by_mut(|a, b| a.addresses.start == b.addresses.start) {
            // Of several names for one function, people know the public and plainest name. It is sorted first.
            aliases.sort_by_key(|symbol| {
                let name = binary.name_of(symbol);
                let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
                (!symbol.is_sized, symbol.is_local, underscores, name.len(), symbol.table)
            });
        }
        symbols.dedup_by(|next, kept| {
            let is_alias = next.addresses.start == kept.addresses.start;
            let is_nested = next.addresses.end <= kept.addresses.end;
            let is_inner_label = !next.is_sized && kept.addresses.contains(&next.addresses.start);
            is_alias || (kept.is_sized && (is_nested || is_inner_label))
        });
        Self(symbols)
    }
}

/// The functions in the symbol sections of the binary and of its debug file.
fn listed_symbols(binary: &Binary) -> Vec<FunctionSymbol> {
    let mut functions = Vec::new();
    for file in [SymbolFile::Binary, SymbolFile::DebugFile, SymbolFile::MiniDebugInfo] {
        let Ok(elf) = object::File::parse(binary.bytes_of(file)) else { continue };
        let file_start = binary.bytes_of(file).as_ptr().addr();
        for (table, symbols) in
            [(SymbolTable::Full, elf.symbols()), (SymbolTable::Dynamic, elf.dynamic_symbols())]
        {
            for symbol in symbols {
                let Some(end) = end_of_code(&elf, &symbol) else { continue };
                let name = symbol.name_bytes().unwrap_or_default();
                // On Arm, `$x` and `$d` mark where code and data start.
                let is_mapping_symbol = symbol.kind() == SymbolKind::Unknown && name.starts_with(b"$");
                if name.is_empty() || is_mapping_symbol {
                    continue;
                }
                let name_start = name.as_ptr().addr().wrapping_sub(file_start);
                let Ok(name_end) = u32::try_from(name_start + name.len()) else { continue };
                functions.push(FunctionSymbol {
                    addresses: symbol.address()..end,
                    is_sized: symbol.size() > 0,
                    is_local: symbol.is_local(),
                    table,
                    file,
                    name: name_start as u32..name_end,
                });
            }
        }
    }
    functions
}

/// The functions that the loader can find, for a binary without section headers.
fn exported_symbols(binary: &Binary) -> Vec<FunctionSymbol> {
    let functions = segments::exported_symbols(&binary.contents).unwrap_or_default();
    let symbols = functions.into_iter().filter(|symbol| symbol.is_function).map(|function| FunctionSymbol {
        addresses: function.addresses,
        is_sized: true,
        is_local: false,
        table: SymbolTable::Dynamic,
        file: SymbolFile::Binary,
        name: function.name,
    });
    symbols.collect()
}

/// The functions in the table that Go keeps for its own stack traces, which stripping leaves.
fn go_symbols(binary: &Binary) -> impl Iterator<Item = FunctionSymbol> {
    let functions = binary.go_table().into_iter().flat_map(GoTable::functions);
    functions.map(|function| FunctionSymbol {
        addresses: function.addresses,
        is_sized: true,
        is_local: true,
        table: SymbolTable::Full,
        file: SymbolFile::Binary,
        name: function.name,
    })
}

/// The end of the code that a symbol names, or of its section if it has no size. `None` if it names no code.
fn end_of_code(elf: &object::File<'_>, symbol: &object::Symbol<'_, '_>) -> Option<u64> {
    let section_index = symbol.section_index()?;
    let section = || elf.section_by_index(section_index).ok();
    let is_code = match symbol.kind() {
        SymbolKind::Text => true,
        SymbolKind::Unknown => section()?.kind() == SectionKind::Text,
        _ => false,
    };
    if !is_code {
        return None;
    }
    match symbol.size() {
        0 => section().map(|section| section.address().saturating_add(section.size())),
        size => Some(symbol.address().saturating_add(size)),
    }
}

impl Binary {
    fn bytes_of(&self, file: SymbolFile) -> &[u8] {
        match file {
            SymbolFile::Binary => &self.contents,
            SymbolFile::DebugFile => self.debug_file().map_or(&[], |debug| &debug.contents),
            SymbolFile::MiniDebugInfo => self.mini_debug_info(),
        }
    }

    fn name_of(&self, symbol: &FunctionSymbol) -> &[u8] {
        &self.bytes_of(symbol.file)[symbol.name.start as usize..symbol.name.end as usize]
    }

    fn symbol_at(&self, address: u64) -> Option<&FunctionSymbol> {
        let SymbolIndex(symbols) = self.symbols.get_or_init(|| SymbolIndex::of(self));
        let below = &symbols[..symbols.partition_point(|symbol| symbol.addresses.start <= address)];
        let symbol = below.last().filter(|symbol| symbol.addresses.contains(&address))?;
        (symbol.is_sized || self.reaches(symbol, address)).then_some(symbol)
    }

    /// Whether a symbol without a size covers `address`. Stripping removes the symbols of the functions that follow,
    /// but leaves their FDEs, so those show where the function ends.
    fn reaches(&self, symbol: &FunctionSymbol, address: u64) -> bool {
        let start = symbol.addresses.start;
        let has_all_neighbours = symbol.table == SymbolTable::Full;
        match self.fde_below(address) {
            Some(fde) if fde.end > start => {
                let covers_both = fde.start <= start && address < fde.end;
                covers_both && (fde.start == start || has_all_neighbours)
            }
            _ => has_all_neighbours || address - start < MAX_UNSIZED_REACH,
        }
    }

    /// The name of the function around an address, still mangled, but safe to print.
    pub(super) fn function_at(&self, address: u64) -> Option<Cow<'_, str>> {
        self.symbol_at(address).map(|symbol| printable_bytes(self.name_of(symbol)))
    }

    /// The addresses of the function around an address, if its symbol has a size.
    pub(super) fn sized_function_at(&self, address: u64) -> Option<Range<u64>> {
        self.symbol_at(address).filter(|symbol| symbol.is_sized).map(|symbol| symbol.addresses.clone())
    }
}
