//! ELF files that lie within another, and whose code the program maps from there. `dart compile exe` makes such files.

use std::rc::Rc;

use super::Binary;

/// An embedded file must start on a page to be mapped.
const PAGE: usize = 4096;
/// Bounds the work on a file that is full of headers.
const MOST_EMBEDDED: usize = 16;

pub(super) struct EmbeddedBinary {
    /// The offset in the outer file.
    start: u64,
    binary: Rc<Binary>,
}

impl Binary {
    /// The binary that has the code at a file offset, and the address that its own tables use for that code.
    pub fn code_at_offset(self: &Rc<Self>, offset: u64) -> Option<(&Rc<Self>, u64)> {
        if let Some(address) = self.address_of(offset) {
            return Some((self, address));
        }
        let embedded = self.embedded.get_or_init(|| self.find_embedded());
        embedded.iter().find_map(|EmbeddedBinary { start, binary }| {
            Some((binary, binary.address_of(offset.checked_sub(*start)?)?))
        })
    }

    fn find_embedded(&self) -> Vec<EmbeddedBinary> {
        if !self.is_readable() {
            return Vec::new();
        }
        let pages = (PAGE..self.contents.len()).step_by(PAGE);
        let starts =
            pages.filter(|&start| self.contents[start..].starts_with(b"\x7fELF")).take(MOST_EMBEDDED);
        let parse =
            |start| Some(EmbeddedBinary { start: start as u64, binary: self.nested_at(start)?.into() });
        starts.filter_map(parse).collect()
    }
}
