//! Reads a `str`.

use crate::layout::Layout;
use crate::memory::Memory;
use crate::message::{Builder, LONGEST_TEXT};
use crate::sys;

pub(crate) struct Text {
    /// The bytes of each character.
    width: u8,
    length: u64,
    characters: u64,
}

impl Text {
    pub(crate) fn at(layout: &Layout, memory: &mut Memory, address: u64) -> Option<Self> {
        const COMPACT: i32 = 0b01;
        const ASCII: i32 = 0b10;
        let fields = memory.fields(address, layout.text.ascii as usize)?;
        let (length, state) =
            (fields.word(layout.object.length), fields.int(layout.text.state) >> layout.text.kind_bit);
        let width = Some(state as u8 & 7).filter(|width| [1, 2, 4].contains(width))?;
        let characters = match state >> 3 {
            form if form & COMPACT == 0 => memory.word(address, layout.text.compact)?,
            form if form & ASCII == 0 => address + layout.text.compact,
            _ => address + layout.text.ascii,
        };
        Some(Self { width, length, characters })
    }

    pub(crate) fn is(&self, ascii: &str, memory: &mut Memory) -> bool {
        (self.width, self.length) == (1, ascii.len() as u64)
            && memory.fields(self.characters, ascii.len()).is_some_and(|own| own.0 == ascii.as_bytes())
    }

    pub(crate) fn add_to(&self, message: &mut Builder, memory: &Memory) -> Option<()> {
        sys::read(memory.thread, [(self.characters, message.part(self.width, self.length.min(LONGEST_TEXT)))])
    }
}
