//! Reads a `str`.

use jitperf_sampler::{LONGEST_TEXT, MemoryReader, MessageBuilder};

use crate::layout::Layout;

pub(crate) struct Text {
    /// The bytes of each character.
    width: u8,
    length: u64,
    characters: u64,
}

impl Text {
    pub(crate) fn at(layout: &Layout, memory: &mut MemoryReader, address: u64) -> Option<Self> {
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

    pub(crate) fn is(&self, ascii: &str, memory: &mut MemoryReader) -> bool {
        (self.width, self.length) == (1, ascii.len() as u64)
            && memory.fields(self.characters, ascii.len()).is_some_and(|own| own.0 == ascii.as_bytes())
    }

    pub(crate) fn add_to(&self, message: &mut MessageBuilder, memory: &MemoryReader) -> Option<()> {
        memory.read(self.characters, message.add_array(self.width, self.length.min(LONGEST_TEXT)))
    }
}
