use crate::Endian;
use crate::record::*;

/// Changes a whole, sound record to what it would be for code that lies `distance` further on, at another time.
/// Unwind tables count from the code, and so does inline data.
pub fn relocate(record: &mut [u8], endian: Endian, distance: u64, timestamp: u64) -> Option<()> {
    let put = |record: &mut [u8], at: usize, value| {
        record.get_mut(at..at + 8).map(|field| field.copy_from_slice(&endian.u64_bytes(value)))
    };
    let shift = |record: &mut [u8], at| put(record, at, endian.u64_at(record, at)?.wrapping_add(distance));
    match endian.u32_at(record, 0)? {
        LOAD => [24, 32].into_iter().try_for_each(|at| shift(record, at))?,
        DEBUG_INFO => {
            shift(record, PREFIX_SIZE)?;
            let mut entry = DEBUG_INFO_FIXED_SIZE;
            for _ in 0..endian.u64_at(record, 24)? {
                shift(record, entry)?;
                entry += DEBUG_ENTRY_FIXED_SIZE;
                entry += memchr::memchr(0, record.get(entry..)?)? + 1;
            }
        }
        DEBUG_INFO_2 => shift(record, PREFIX_SIZE)?,
        _ => {}
    }
    put(record, 8, timestamp)
}
