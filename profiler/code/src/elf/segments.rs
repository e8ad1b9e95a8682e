//! Finds unwind tables and symbols through the program headers, for a file that has no section headers.

use std::ops::Range;

use gimli::{BaseAddresses, EhFrameHdr};
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{Dyn, FileHeader, GnuHashTable, HashTable, ProgramHeader, Sym};
use object::{LittleEndian as LE, pod};

/// A part of the file that the loader maps, such as a section.
#[derive(Clone, Default)]
pub(super) struct LoadedRange {
    pub(super) address: u64,
    /// These lie within the file.
    pub(super) offsets: Range<usize>,
}

impl LoadedRange {
    pub(super) fn bytes<'a>(&self, file: &'a [u8]) -> &'a [u8] {
        &file[self.offsets.clone()]
    }
}

/// A section that the file lacks is empty.
#[derive(Default)]
pub(super) struct UnwindSections {
    pub(super) eh_frame: LoadedRange,
    pub(super) eh_frame_hdr: LoadedRange,
}

/// A function or a variable in the dynamic symbol table.
pub struct ExportedSymbol {
    /// As the file's own tables have them.
    pub addresses: Range<u64>,
    /// The file offsets of the name.
    pub name: Range<u32>,
    pub(super) is_function: bool,
}

/// Both sections are taken to reach to the end of their segment.
pub(super) fn unwind_sections(file: &[u8]) -> Option<UnwindSections> {
    match Segments::<FileHeader64<LE>>::of(file) {
        Some(segments) => segments.unwind_sections(8),
        None => Segments::<FileHeader32<LE>>::of(file)?.unwind_sections(4),
    }
}

/// The symbols that the loader can find. This needs no section headers.
pub fn exported_symbols(file: &[u8]) -> Option<Vec<ExportedSymbol>> {
    match Segments::<FileHeader64<LE>>::of(file) {
        Some(segments) => segments.exported_symbols(),
        None => Segments::<FileHeader32<LE>>::of(file)?.exported_symbols(),
    }
}

struct Segments<'a, Elf: FileHeader> {
    file: &'a [u8],
    headers: &'a [Elf::ProgramHeader],
}

impl<'a, Elf: FileHeader<Endian = LE>> Segments<'a, Elf> {
    fn of(file: &'a [u8]) -> Option<Self> {
        Some(Self { file, headers: Elf::parse(file).ok()?.program_headers(LE, file).ok()? })
    }

    /// The part of the file from an address to the end of the address's segment.
    fn range_from(&self, address: u64) -> Option<LoadedRange> {
        self.headers.iter().filter(|header| header.p_type(LE) == elf::PT_LOAD).find_map(|header| {
            let (offset, size) = header.file_range(LE);
            let skipped = address.checked_sub(header.p_vaddr(LE).into())?;
            let end = usize::try_from(offset.checked_add(size)?).ok()?;
            if skipped >= size || end > self.file.len() {
                return None;
            }
            Some(LoadedRange { address, offsets: (offset + skipped) as usize..end })
        })
    }

    fn unwind_sections(&self, word_size: u8) -> Option<UnwindSections> {
        let segment = self.headers.iter().find(|header| header.p_type(LE) == elf::PT_GNU_EH_FRAME)?;
        let eh_frame_hdr = self.range_from(segment.p_vaddr(LE).into())?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(eh_frame_hdr.address);
        let header = EhFrameHdr::new(eh_frame_hdr.bytes(self.file), gimli::LittleEndian);
        let eh_frame_address = header.parse(&bases, word_size).ok()?.eh_frame_ptr().direct().ok()?;
        Some(UnwindSections { eh_frame: self.range_from(eh_frame_address)?, eh_frame_hdr })
    }

    fn exported_symbols(&self) -> Option<Vec<ExportedSymbol>> {
        let dynamic = self.headers.iter().find_map(|header| header.dynamic(LE, self.file).ok()?)?;
        let table = |tag| {
            let entry = dynamic.iter().find(|entry| entry.d_tag(LE) == tag)?;
            self.range_from(entry.val(LE))
        };
        let bytes = |tag| Some(table(tag)?.bytes(self.file));
        // Only the hash table tells how many symbols there are.
        let count = match bytes(elf::DT_GNU_HASH) {
            Some(hash) => GnuHashTable::<Elf>::parse(LE, hash).ok()?.symbol_table_length(LE)?,
            None => HashTable::<Elf>::parse(LE, bytes(elf::DT_HASH)?).ok()?.symbol_table_length(),
        };
        let (symbols, _) = pod::slice_from_bytes::<Elf::Sym>(bytes(elf::DT_SYMTAB)?, count as usize).ok()?;
        let strings = table(elf::DT_STRTAB)?.offsets;
        Some(symbols.iter().filter_map(|symbol| self.exported_symbol(symbol, &strings)).collect())
    }

    /// `strings` are the file offsets of the dynamic string table.
    fn exported_symbol(&self, symbol: &Elf::Sym, strings: &Range<usize>) -> Option<ExportedSymbol> {
        let start: u64 = symbol.st_value(LE).into();
        let size: u64 = symbol.st_size(LE).into();
        if size == 0 || symbol.is_undefined(LE) {
            return None;
        }
        let name_start = strings.start.checked_add(symbol.st_name(LE) as usize)?;
        let name_end = name_start + memchr::memchr(0, self.file.get(name_start..strings.end)?)?;
        Some(ExportedSymbol {
            addresses: start..start.saturating_add(size),
            name: name_start as u32..u32::try_from(name_end).ok()?,
            is_function: symbol.st_type() == elf::STT_FUNC,
        })
    }
}
