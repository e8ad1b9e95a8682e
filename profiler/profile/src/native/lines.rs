//! Source lines from a binary's DWARF.

use std::borrow::Cow;

use gimli::{DwarfSections, EndianSlice, LittleEndian};
use object::{Object, ObjectSection};

use super::Binary;
use crate::text::printable;

impl Binary {
    /// The file and line of each address. `None` if the binary has no lines at all.
    pub(crate) fn lines(&self, addresses: impl Iterator<Item = u64>) -> Option<Vec<Option<(String, u32)>>> {
        let elf = self.files().find(|elf| elf.section_by_name(".debug_line").is_some())?;
        let read = |id: gimli::SectionId| {
            let data = elf.section_by_name(id.name()).map(|section| section.uncompressed_data());
            data.unwrap_or(Ok(Cow::Borrowed(&[])))
        };
        let sections = DwarfSections::load(read).ok()?;
        let context =
            addr2line::Context::from_dwarf(sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian)))
                .ok()?;
        let line_of = |address| {
            let location = context.find_location(address).ok()??;
            Some((printable(location.file?.trim_start_matches("./")).into_owned(), location.line?))
        };
        Some(addresses.map(line_of).collect())
    }
}
