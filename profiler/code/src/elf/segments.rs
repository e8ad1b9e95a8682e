//! What the loader's own tables say, for a file that has no section headers.

use std::ops::Range;

use gimli::{BaseAddresses, EhFrameHdr};
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{Dyn, FileHeader, GnuHashTable, HashTable, ProgramHeader, Sym};
use object::{LittleEndian as LE, pod};

#[derive(Clone, Default)]
pub(super) struct Section {
    pub(super) address: u64,
    pub(super) offsets: Range<usize>,
}

/// `.eh_frame` and `.eh_frame_hdr`. The former is taken to reach to the end of its segment.
pub(super) fn unwind_tables(file: &[u8]) -> Option<[Section; 2]> {
    let wide = Segments::<FileHeader64<LE>>::of(file).map(|segments| segments.unwind_tables(8));
    wide.or_else(|| Segments::<FileHeader32<LE>>::of(file).map(|segments| segments.unwind_tables(4)))?
}

/// The addresses of each function in the dynamic symbol table, and where in the file its name is.
pub(super) fn exported_functions(file: &[u8]) -> Vec<(Range<u64>, Range<u32>)> {
    let wide = Segments::<FileHeader64<LE>>::of(file).and_then(|segments| segments.exported_functions());
    wide.or_else(|| Segments::<FileHeader32<LE>>::of(file)?.exported_functions()).unwrap_or_default()
}

struct Segments<'a, Elf: FileHeader> {
    file: &'a [u8],
    headers: &'a [Elf::ProgramHeader],
}

impl<'a, Elf: FileHeader<Endian = LE>> Segments<'a, Elf> {
    fn of(file: &'a [u8]) -> Option<Self> {
        Some(Self { file, headers: Elf::parse(file).ok()?.program_headers(LE, file).ok()? })
    }

    /// From an address to the end of its segment.
    fn rest(&self, address: u64) -> Option<Section> {
        self.headers.iter().filter(|header| header.p_type(LE) == elf::PT_LOAD).find_map(|header| {
            let (offset, size) = header.file_range(LE);
            let skipped = address.checked_sub(header.p_vaddr(LE).into()).filter(|&skipped| skipped < size)?;
            let end =
                usize::try_from(offset.checked_add(size)?).ok().filter(|&end| end <= self.file.len())?;
            Some(Section { address, offsets: (offset + skipped) as usize..end })
        })
    }

    fn unwind_tables(&self, word_size: u8) -> Option<[Section; 2]> {
        let segment = self.headers.iter().find(|header| header.p_type(LE) == elf::PT_GNU_EH_FRAME)?;
        let header = self.rest(segment.p_vaddr(LE).into())?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(header.address);
        let parsed = EhFrameHdr::new(&self.file[header.offsets.clone()], gimli::LittleEndian);
        Some([self.rest(parsed.parse(&bases, word_size).ok()?.eh_frame_ptr().direct().ok()?)?, header])
    }

    fn exported_functions(&self) -> Option<Vec<(Range<u64>, Range<u32>)>> {
        let entries = self.headers.iter().find_map(|header| header.dynamic(LE, self.file).ok()?)?;
        let table =
            |tag| Some(self.rest(entries.iter().find(|entry| entry.d_tag(LE) == tag)?.val(LE))?.offsets);
        let bytes = |tag| Some(&self.file[table(tag)?]);
        let count = match bytes(elf::DT_GNU_HASH) {
            Some(hash) => GnuHashTable::<Elf>::parse(LE, hash).ok()?.symbol_table_length(LE)?,
            None => HashTable::<Elf>::parse(LE, bytes(elf::DT_HASH)?).ok()?.symbol_table_length(),
        };
        let symbols = pod::slice_from_bytes::<Elf::Sym>(bytes(elf::DT_SYMTAB)?, count as usize).ok()?.0;
        let names = table(elf::DT_STRTAB)?;
        let function = |symbol: &Elf::Sym| {
            let (start, size): (u64, u64) = (symbol.st_value(LE).into(), symbol.st_size(LE).into());
            let name = names.start.checked_add(symbol.st_name(LE) as usize)?;
            let end = name + memchr::memchr(0, self.file.get(name..names.end)?)?;
            (symbol.st_type() == elf::STT_FUNC && size > 0 && !symbol.is_undefined(LE))
                .then_some((start..start.saturating_add(size), name as u32..u32::try_from(end).ok()?))
        };
        Some(symbols.iter().filter_map(function).collect())
    }
}
