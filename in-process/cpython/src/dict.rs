//! Looks up dicts and attributes. The hashes of texts are random, so a lookup compares each key in turn.

use std::ops::Range;

use jitperf_sampler::MemoryReader;

use crate::layout::Layout;
use crate::text::PyStr;

/// `Py_TPFLAGS_INLINE_VALUES`, a flag of a class.
const HAS_INLINE_VALUES: u64 = 1 << 2;
/// What we look for is set when its object is made, and so is among the first entries.
const MOST_ENTRIES: u64 = 64;

/// The address of the value of an object's attribute.
pub(crate) fn attribute(layout: &Layout, memory: &mut MemoryReader, object: u64, name: &str) -> Option<u64> {
    let attributes = InstanceAttributes::of(layout, memory, object)?;
    let entry =
        DictEntries::of(layout, memory, attributes.keys)?.find(layout, memory, 0..MOST_ENTRIES, name)?;
    match attributes.values {
        0 => Some(entry.value),
        values => memory.word(values, layout.instance.first_value + 8 * entry.index),
    }
}

/// The address of the value that a small dict has for a text.
pub(crate) fn item(layout: &Layout, memory: &mut MemoryReader, dict: u64, name: &str) -> Option<u64> {
    Some(DictEntries::of_dict(layout, memory, dict)?.find(layout, memory, 0..MOST_ENTRIES, name)?.value)
}

/// Where an object keeps its attributes.
struct InstanceAttributes {
    /// The address of a `PyDictKeysObject`.
    keys: u64,
    /// The address of the values, or 0 if each value lies beside its key.
    values: u64,
}

impl InstanceAttributes {
    fn of(layout: &Layout, memory: &MemoryReader, object: u64) -> Option<Self> {
        let offsets = layout.instance;
        let class = memory.word(object, layout.object.class)?;
        let word_before_object = |distance| memory.word(object.checked_sub(distance)?, 0);
        let dict = if layout.minor < 11 {
            memory.word(object, memory.word(class, offsets.dict)?)?
        } else {
            word_before_object(offsets.managed_dict)?
        };
        // From 3.11 on, an object gets a dict only when the program asks for it. Until then the object has only values,
        // which each version keeps in another place, and its class has the keys.
        let values = match layout.minor {
            11 if dict == 0 => word_before_object(offsets.managed_dict + 8)?,
            12 if dict & 1 == 1 => dict.checked_add(1)?,
            13.. if dict == 0 && memory.word(class, offsets.flags)? & HAS_INLINE_VALUES != 0 => {
                object.checked_add(memory.word(class, layout.object.basic_size)?)?
            }
            _ => {
                return Some(Self {
                    keys: memory.word(dict, offsets.keys)?,
                    values: memory.word(dict, offsets.values)?,
                });
            }
        };
        let keys = memory.word(class, offsets.shared_keys)?;
        (values != 0).then_some(Self { keys, values })
    }
}

/// The entries of a `PyDictKeysObject`. Each is a key and a value, with or without a hash ahead of them.
pub(crate) struct DictEntries {
    pub(crate) address: u64,
    /// Deleted entries count too.
    pub(crate) count: u64,
    has_hashes: bool,
}

impl DictEntries {
    fn of(layout: &Layout, memory: &mut MemoryReader, keys: u64) -> Option<Self> {
        const DICT_KEYS_GENERAL: u8 = 0;
        let offsets = layout.keys;
        let fields = memory.fields(keys, offsets.indices as usize)?;
        let indices_size = if layout.minor < 11 {
            let index_count = fields.word(offsets.index_size);
            let index_width = if index_count <= 0xff { 1 } else { 2 };
            index_count.checked_mul(index_width)?
        } else {
            1u64.checked_shl(fields.byte(offsets.index_size).into())?
        };
        Some(Self {
            address: keys.checked_add(offsets.indices)?.checked_add(indices_size)?,
            count: fields.word(offsets.count),
            has_hashes: layout.minor < 11 || fields.byte(offsets.kind) == DICT_KEYS_GENERAL,
        })
    }

    /// The entries of a dict that has its values beside its keys, as all have but those of instances.
    pub(crate) fn of_dict(layout: &Layout, memory: &mut MemoryReader, dict: u64) -> Option<Self> {
        let keys = memory.word(dict, layout.instance.keys)?;
        Self::of(layout, memory, keys)
    }

    pub(crate) fn get(&self, memory: &mut MemoryReader, index: u64) -> Option<DictEntry> {
        let hash_size = if self.has_hashes { 8 } else { 0 };
        let fields = memory.fields(self.address.checked_add(index * (hash_size + 16) + hash_size)?, 16)?;
        Some(DictEntry { index, key: fields.word(0), value: fields.word(8) })
    }

    /// The first entry with one of these indices whose key is this text.
    pub(crate) fn find(
        &self,
        layout: &Layout,
        memory: &mut MemoryReader,
        indices: Range<u64>,
        name: &str,
    ) -> Option<DictEntry> {
        (indices.start..indices.end.min(self.count)).find_map(|index| {
            let entry = self.get(memory, index).filter(|entry| entry.key != 0)?;
            PyStr::at(layout, memory, entry.key)?.equals(name, memory).then_some(entry)
        })
    }
}

/// Both addresses are 0 in an entry that has been deleted.
pub(crate) struct DictEntry {
    index: u64,
    pub(crate) key: u64,
    pub(crate) value: u64,
}
