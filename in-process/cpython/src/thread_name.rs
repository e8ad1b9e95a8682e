//! Finds the name of a `threading.Thread`. The kernel hears of it only from 3.14 on, and then only of its start.

use jitperf_sampler::MemoryReader;

use crate::chain::TAG;
use crate::layout::Layout;
use crate::text::Text;

const IS_TEXT: u64 = 1 << 28;
const HAS_INLINE_VALUES: u64 = 1 << 2;
/// `Thread.__init__` sets the name, so it is among the first.
const MOST_ATTRIBUTES: u64 = 64;

/// `frame` is the thread's outermost. Its `self` is the `Thread`.
pub(crate) fn find(layout: &Layout, memory: &mut MemoryReader, frame: u64) -> Option<Text> {
    let code = memory.word(frame, layout.frame.code)? & !TAG;
    let function = memory.word(code, layout.code.name)?;
    let root = if layout.minor < 11 { "_bootstrap" } else { "Thread._bootstrap" };
    Text::at(layout, memory, function)?.is(root, memory).then_some(())?;
    let thread = memory.word(frame, layout.frame.locals)? & !TAG;
    let name = attribute(layout, memory, thread, "_name")?;
    let flags = memory.word(memory.word(name, layout.object.class)?, layout.instance.flags)?;
    (flags & IS_TEXT != 0).then(|| Text::at(layout, memory, name))?
}

fn attribute(layout: &Layout, memory: &mut MemoryReader, object: u64, name: &str) -> Option<u64> {
    let (keys, values) = keys_and_values(layout, memory, object)?;
    let fields = memory.fields(keys, layout.keys.indices as usize)?;
    let (index_bytes, has_hashes) = if layout.minor < 11 {
        let slots = fields.word(layout.keys.index_size);
        (slots.checked_mul(if slots <= 0xff { 1 } else { 2 })?, true)
    } else {
        (1u64.checked_shl(fields.byte(layout.keys.index_size).into())?, fields.byte(layout.keys.kind) == 0)
    };
    let (count, entries) = (fields.word(layout.keys.count), layout.keys.indices.checked_add(index_bytes)?);
    let (key_at, entry_size) = if has_hashes { (8, 24) } else { (0, 16) };
    (0..count.min(MOST_ATTRIBUTES)).find_map(|index| {
        let entry =
            memory.fields(keys.checked_add(entries)?.checked_add(index * entry_size + key_at)?, 16)?;
        let (key, value) = (entry.word(0), entry.word(8));
        Text::at(layout, memory, key)?.is(name, memory).then_some(())?;
        if values == 0 { Some(value) } else { memory.word(values, layout.instance.first_value + 8 * index) }
    })
}

/// The values are 0 where they are among the keys. From 3.11 on, an object gets a dict only when that is asked for.
fn keys_and_values(layout: &Layout, memory: &MemoryReader, object: u64) -> Option<(u64, u64)> {
    let (instance, class) = (layout.instance, memory.word(object, layout.object.class)?);
    let before = |distance| memory.word(object.checked_sub(distance)?, 0);
    let dict = match layout.minor {
        ..11 => memory.word(object, memory.word(class, instance.dict)?)?,
        _ => before(instance.managed_dict)?,
    };
    let values = match layout.minor {
        11 if dict == 0 => before(instance.managed_dict + 8)?,
        12 if dict & 1 == 1 => dict.checked_add(1)?,
        13.. if dict == 0 && memory.word(class, instance.flags)? & HAS_INLINE_VALUES != 0 => {
            object.checked_add(memory.word(class, layout.object.basic_size)?)?
        }
        _ => return Some((memory.word(dict, instance.keys)?, memory.word(dict, instance.values)?)),
    };
    Some((memory.word(class, instance.shared_keys)?, values)).filter(|_| values != 0)
}
