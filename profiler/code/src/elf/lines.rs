//! Source lines and inlined calls from a binary's DWARF.

use addr2line::Loader;
use object::Object;

use super::Binary;
use crate::text::printable;
use crate::{Detail, Symbol};

impl Binary {
    fn dwarf(&self) -> Option<&Loader> {
        let load = || match self.files().position(|elf| elf.section_by_name(".debug_line").is_some())? {
            0 => Loader::new(self.path()?).ok(),
            _ => Loader::new(&self.debug_file()?.path).ok(),
        };
        // The loader has its own mapping of the file.
        self.dwarf.get_or_init(load).as_ref().filter(|_| self.path().is_some())
    }

    /// Innermost first. There are none without debug info.
    pub(super) fn source_frames_at(&self, address: u64, detail: Detail) -> Vec<Symbol> {
        let Some(Ok(mut frames)) = self.dwarf().map(|dwarf| dwarf.find_frames(address)) else {
            return Vec::new();
        };
        let source = |location: addr2line::Location<'_>| {
            let line = location.line.filter(|&line| line != 0)?;
            Some((printable(location.file?.trim_start_matches("./")).into(), line))
        };
        let symbols = std::iter::from_fn(|| frames.next().ok()?).map(|frame| Symbol {
            column: frame.location.as_ref().and_then(|at| at.column).unwrap_or(0),
            function: frame.function.and_then(|it| Some(self.plain_name(&printable(&it.raw_name().ok()?)))),
            source: frame.location.filter(|_| detail == Detail::Lines).and_then(source),
        });
        symbols.collect()
    }
}
