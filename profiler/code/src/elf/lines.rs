//! Source lines from a binary's DWARF.

use std::sync::Arc;

use addr2line::Loader;
use object::Object;

use super::Binary;
use crate::text::printable;

impl Binary {
    fn dwarf(&self) -> Option<&Loader> {
        let load = || match self.files().position(|elf| elf.section_by_name(".debug_line").is_some())? {
            0 => Loader::new(self.path()?).ok(),
            _ => Loader::new(&self.debug_file()?.path).ok(),
        };
        // The loader has its own mapping of the file.
        self.dwarf.get_or_init(load).as_ref().filter(|_| self.path().is_some())
    }

    pub(super) fn line_at(&self, address: u64) -> Option<(Arc<str>, u32)> {
        let location = self.dwarf()?.find_location(address).ok()??;
        Some((printable(location.file?.trim_start_matches("./")).into(), location.line?))
    }
}
