//! Objects, arrays and strings.

use jitperf_lines::LineIndex;
use jitperf_sampler::{AddressSpace, PAGE_SIZE};
use rustc_hash::FxHashMap;

use crate::Layout;

/// A pointer to an object has the first bit set, and a weak one the second too. Any other word is a small integer.
const TAG: u64 = 1;
const TAG_BITS: u64 = 3;
/// So many of an object's first bytes are read at once. They have nearly every field that is needed.
const HEAD_SIZE: usize = 72;
const INSTANCE_TYPE: u64 = 12;
/// The types from here on are JavaScript's objects, whose maps come and go. All other maps stay where they are.
const FIRST_JS_TYPE: u16 = 1024;

const ARRAY_LENGTH: usize = 8;
const ARRAY_START: u64 = 16;
/// Longer arrays and strings are not read.
const LONGEST: usize = 64 << 20;

/// A string's type is made of these bits.
const FIRST_NON_STRING: u16 = 128;
const SHAPE: u16 = 7;
const SEQUENTIAL: u16 = 0;
const CONS: u16 = 1;
const EXTERNAL: u16 = 2;
const SLICED: u16 = 3;
const THIN: u16 = 5;
const ONE_BYTE: u16 = 8;
const UNCACHED: u16 = 16;
const STRING_LENGTH: usize = 12;
/// What these two fields are depends on the string's shape.
const FIRST_FIELD: usize = 16;
const SECOND_FIELD: usize = 24;
/// A string that is made of more pieces than this is not read.
const MOST_PIECES: usize = 1000;
/// In bytes. A script may have megabytes, which are read through a buffer of this size.
const LARGEST_PART: usize = 32 << 10;

/// The memory of a process with V8 in it.
pub struct Heap {
    pub space: AddressSpace,
    pub layout: &'static Layout,
    /// By the address of a map.
    types: FxHashMap<u64, u16>,
}

/// A copy of the start of an object.
pub(crate) struct Object {
    pub(crate) address: u64,
    pub(crate) instance_type: u16,
    head: [u8; HEAD_SIZE],
}

/// The part of a string that is still to be read.
struct Piece {
    string: u64,
    start: usize,
    length: usize,
}

/// Some of a string's characters.
enum Part<'a> {
    Latin1(&'a [u8]),
    Utf16(&'a [[u8; 2]]),
}

impl<'a> Part<'a> {
    fn of(bytes: &'a [u8], unit_size: usize) -> Self {
        if unit_size == 1 { Self::Latin1(bytes) } else { Self::Utf16(bytes.as_chunks().0) }
    }
}

impl Object {
    pub(crate) fn word(&self, offset: usize) -> u64 {
        self.head[offset..].first_chunk().map_or(0, |&bytes| u64::from_ne_bytes(bytes))
    }

    pub(crate) fn int(&self, offset: usize) -> u32 {
        self.head[offset..].first_chunk().map_or(0, |&bytes| u32::from_ne_bytes(bytes))
    }

    pub(crate) fn small_integer(&self, offset: usize) -> Option<i32> {
        small_integer(self.word(offset))
    }

    pub(crate) fn pointer(&self) -> u64 {
        self.address | TAG
    }

    /// In UTF-16 units. `None` if the object is no string.
    pub(crate) fn string_length(&self) -> Option<usize> {
        (self.instance_type < FIRST_NON_STRING).then(|| self.int(STRING_LENGTH) as usize)
    }
}

pub(crate) fn small_integer(word: u64) -> Option<i32> {
    (word as u32 == 0).then_some((word >> 32) as i32)
}

impl Heap {
    pub fn new(space: AddressSpace, layout: &'static Layout) -> Self {
        Self { space, layout, types: FxHashMap::default() }
    }

    /// `None` unless `pointer` leads to an object. During a collection, it may not.
    pub(crate) fn object(&mut self, pointer: u64) -> Option<Object> {
        if pointer & TAG == 0 {
            return None;
        }
        let address = pointer & !TAG_BITS;
        let mut head = [0; HEAD_SIZE];
        if self.space.read([(address, &mut head[..])]).is_none() {
            // A small object may be the last before a hole.
            let rest_of_page = PAGE_SIZE - address as usize % PAGE_SIZE;
            self.space.read([(address, head.get_mut(..rest_of_page)?)])?;
        }
        let instance_type = self.type_by_map(u64::from_ne_bytes(*head.first_chunk()?))?;
        Some(Object { address, instance_type, head })
    }

    pub(crate) fn object_of_type(&mut self, pointer: u64, instance_type: u16) -> Option<Object> {
        self.object(pointer).filter(|object| object.instance_type == instance_type)
    }

    pub(crate) fn type_by_map(&mut self, map: u64) -> Option<u16> {
        if let Some(&known) = self.types.get(&map) {
            return Some(known);
        }
        if map & 7 != TAG {
            return None;
        }
        let instance_type = self.space.word(map - TAG, INSTANCE_TYPE)? as u16;
        // Any word may be tried as a map, so only one that has the map of all maps is remembered.
        let meta_map = self.space.word(map - TAG, 0)?;
        let is_map = meta_map & 7 == TAG && self.space.word(meta_map - TAG, 0) == Some(meta_map);
        if is_map && instance_type < FIRST_JS_TYPE {
            self.types.insert(map, instance_type);
        }
        (is_map || instance_type >= FIRST_JS_TYPE).then_some(instance_type)
    }

    pub(crate) fn bytes(&self, address: u64, size: usize) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(Some(size).filter(|&size| size <= LONGEST)?).ok()?;
        bytes.resize(size, 0);
        self.space.read([(address, &mut bytes[..])])?;
        Some(bytes)
    }

    /// The contents of any kind of array whose elements have `element_size` bytes.
    fn array(&mut self, pointer: u64, element_size: usize) -> Option<Vec<u8>> {
        let array = self.object(pointer)?;
        let length = usize::try_from(array.small_integer(ARRAY_LENGTH)?).ok()?;
        self.bytes(array.address + ARRAY_START, length.checked_mul(element_size)?)
    }

    pub(crate) fn byte_array(&mut self, pointer: u64) -> Option<Vec<u8>> {
        self.array(pointer, 1)
    }

    pub(crate) fn element(&mut self, pointer: u64, index: u64) -> Option<u64> {
        let array = self.object(pointer)?;
        if index >= u64::try_from(array.small_integer(ARRAY_LENGTH)?).ok()? {
            return None;
        }
        self.space.word(array.address + ARRAY_START, 8 * index)
    }

    /// `None` if `pointer` leads to no string.
    pub(crate) fn text(&mut self, pointer: u64) -> Option<String> {
        let mut text = String::new();
        let mut units = Vec::new();
        self.visit_string(pointer, &mut |part| match part {
            Part::Latin1(bytes) if units.is_empty() && bytes.is_ascii() => {
                text.push_str(&String::from_utf8_lossy(bytes))
            }
            Part::Latin1(bytes) => units.extend(bytes.iter().map(|&byte| u16::from(byte))),
            Part::Utf16(part) => units.extend(part.iter().map(|&unit| u16::from_ne_bytes(unit))),
        })?;
        Some(text + &String::from_utf16_lossy(&units))
    }

    pub(crate) fn lines_of(&mut self, string: u64) -> Option<LineIndex> {
        let mut lines = LineIndex::default();
        self.visit_string(string, &mut |part| match part {
            Part::Latin1(bytes) => lines.append_latin1(bytes),
            Part::Utf16(units) => lines.append(units.iter().map(|&unit| u16::from_ne_bytes(unit))),
        })?;
        Some(lines)
    }

    /// Gives `visit` the whole string, part by part.
    fn visit_string(&mut self, pointer: u64, visit: &mut dyn FnMut(Part<'_>)) -> Option<()> {
        let mut string = self.object(pointer)?;
        let length = string.string_length().filter(|&length| length <= LONGEST)?;
        let mut piece = Piece { string: pointer, start: 0, length };
        let mut later_pieces = Vec::new();
        for _ in 0..MOST_PIECES {
            self.read_piece(&string, &piece, visit, &mut later_pieces)?;
            later_pieces.retain(|piece| piece.length > 0);
            let Some(next) = later_pieces.pop() else { return Some(()) };
            string = self.object(next.string)?;
            piece = next;
        }
        None
    }

    /// Visits the piece, or else adds what it is made of to `pieces`, with the first part last.
    fn read_piece(
        &mut self,
        string: &Object,
        piece: &Piece,
        visit: &mut dyn FnMut(Part<'_>),
        pieces: &mut Vec<Piece>,
    ) -> Option<()> {
        let &Piece { start, length, .. } = piece;
        string.string_length().filter(|&whole| start + length <= whole)?;
        let (first, second) = (string.word(FIRST_FIELD), string.word(SECOND_FIELD));
        let characters = match string.instance_type & SHAPE {
            SEQUENTIAL => string.address + FIRST_FIELD as u64,
            EXTERNAL if string.instance_type & UNCACHED == 0 => second,
            THIN => {
                pieces.push(Piece { string: first, start, length });
                return Some(());
            }
            SLICED => {
                let offset = usize::try_from(small_integer(second)?).ok()?;
                pieces.push(Piece { string: first, start: start + offset, length });
                return Some(());
            }
            CONS => {
                let first_length = self.object(first)?.string_length()?;
                let in_first = first_length.saturating_sub(start).min(length);
                let start_in_second = start.saturating_sub(first_length);
                pieces.push(Piece { string: second, start: start_in_second, length: length - in_first });
                pieces.push(Piece { string: first, start, length: in_first });
                return Some(());
            }
            _ => return None,
        };
        let unit_size = if string.instance_type & ONE_BYTE != 0 { 1 } else { 2 };
        let offsets = start * unit_size..(start + length) * unit_size;
        // Most names have come with the head.
        if string.instance_type & SHAPE == SEQUENTIAL
            && let Some(bytes) = string.head[FIRST_FIELD..].get(offsets.clone())
        {
            visit(Part::of(bytes, unit_size));
            return Some(());
        }
        let mut buffer = vec![0; offsets.len().min(LARGEST_PART)];
        for offset in offsets.clone().step_by(LARGEST_PART) {
            let bytes = &mut buffer[..(offsets.end - offset).min(LARGEST_PART)];
            self.space.read([(characters.checked_add(offset as u64)?, &mut *bytes)])?;
            visit(Part::of(bytes, unit_size));
        }
        Some(())
    }
}
