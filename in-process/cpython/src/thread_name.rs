//! Finds the name of a `threading.Thread`. CPython tells the kernel only from 3.14 on, and then only the name's start.

use jitperf_sampler::MemoryReader;

use crate::chain::TAG_BITS;
use crate::layout::Layout;
use crate::text::PyStr;

/// Two flags of a class: `Py_TPFLAGS_UNICODE_SUBCLASS` and `Py_TPFLAGS_INLINE_VALUES`.
const IS_STR: u64 = 1 << 28;
const HAS_INLINE_VALUES: u64 = 1 << 2;
/// `Thread.__init__` sets the name, so the name is among the first attributes.
const MOST_ATTRIBUTES: u64 = 64;

/// In a thread that `threading` has started, the outermost frame runs `Thread._bootstrap`, and its first local
/// variable is the `Thread`.
pub(crate) fn find(layout: &Layout, memory: &mut MemoryReader, outermost_frame: u64) -> Option<PyStr> {
    let code = memory.word(outermost_frame, layout.frame.code)? & !TAG_BITS;
    let function_name = memory.word(code, layout.code.name)?;
    let bootstrap = if layout.minor < 11 { "_bootstrap" } else { "Thread._bootstrap" };
    if !PyStr::at(layout, memory, function_name)?.equals(bootstrap, memory) {
        return None;
    }
    let thread = memory.word(outermost_frame, layout.frame.locals)? & !TAG_BITS;
    let name = attribute(layout, memory, thread, "_name")?;
    let class = memory.word(name, layout.object.class)?;
    if memory.word(class, layout.instance.flags)? & IS_STR == 0 {
        return None;
    }
    PyStr::at(layout, memory, name)
}

/// The address of the value of an object's attribute.
fn attribute(layout: &Layout, memory: &mut MemoryReader, object: u64, name: &str) -> Option<u64> {
    let attributes = InstanceAttributes::of(layout, memory, object)?;
    let entries = DictEntries::of(layout, memory, attributes.keys)?;
    (0..entries.count.min(MOST_ATTRIBUTES)).find_map(|index| {
        let key_and_value = memory.fields(entries.key_address(index)?, 16)?;
        let key = key_and_value.word(0);
        let value = key_and_value.word(8);
        if !PyStr::at(layout, memory, key)?.equals(name, memory) {
            return None;
        }
        match attributes.values {
            0 => Some(value),
            values => memory.word(values, layout.instance.first_value + 8 * index),
        }
    })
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
struct DictEntries {
    address: u64,
    count: u64,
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

    fn key_address(&self, index: u64) -> Option<u64> {
        let hash_size = if self.has_hashes { 8 } else { 0 };
        self.address.checked_add(index * (hash_size + 16) + hash_size)
    }
}
