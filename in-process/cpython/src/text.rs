//! Reads a `str`.

use jitperf_sampler::{LONGEST_TEXT, MemoryReader, MessageBuilder};

use crate::layout::Layout;

/// The bit fields in the `state` of a `str`, from `kind` on.
const KIND: i32 = 0b00111;
const IS_COMPACT: i32 = 0b01000;
const IS_ASCII: i32 = 0b10000;

/// `Py_TPFLAGS_UNICODE_SUBCLASS`, a flag of a class.
const IS_STR: u64 = 1 << 28;

/// Where the characters of a `str` lie.
pub(crate) struct PyStr {
    /// The size of each character, in bytes.
    pub(crate) width: u8,
    /// In characters.
    length: u64,
    characters: u64,
}

impl PyStr {
    pub(crate) fn at(layout: &Layout, memory: &mut MemoryReader, address: u64) -> Option<Self> {
        let fields = memory.fields(address, layout.text.ascii as usize)?;
        let length = fields.word(layout.object.length);
        let state = fields.int(layout.text.state) >> layout.text.kind_bit;
        let width = (state & KIND) as u8;
        if !matches!(width, 1 | 2 | 4) {
            return None;
        }
        let characters = if state & IS_COMPACT == 0 {
            memory.word(address, layout.text.compact)?
        } else if state & IS_ASCII == 0 {
            address + layout.text.compact
        } else {
            address + layout.text.ascii
        };
        Some(Self { width, length, characters })
    }

    /// As [`Self::at`], for an object that may be of any class.
    pub(crate) fn if_str(layout: &Layout, memory: &mut MemoryReader, address: u64) -> Option<Self> {
        let class = memory.word(address, layout.object.class)?;
        if memory.word(class, layout.instance.flags)? & IS_STR == 0 {
            return None;
        }
        Self::at(layout, memory, address)
    }

    /// Copies as many characters as fit into `buffer`, and returns them.
    pub(crate) fn copy_start<'a>(&self, memory: &MemoryReader, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let width = usize::from(self.width);
        let count = self.length.min((buffer.len() / width) as u64) as usize;
        let start = &mut buffer[..count * width];
        memory.read(self.characters, start)?;
        Some(start)
    }

    pub(crate) fn equals(&self, ascii: &str, memory: &mut MemoryReader) -> bool {
        self.width == 1
            && self.length == ascii.len() as u64
            && memory.fields(self.characters, ascii.len()).is_some_and(|own| own.0 == ascii.as_bytes())
    }

    /// Copies the characters into a message, as its next array.
    pub(crate) fn add_to(&self, message: &mut MessageBuilder, memory: &MemoryReader) -> Option<()> {
        memory.read(self.characters, message.add_array(self.width, self.length.min(LONGEST_TEXT)))
    }
}
