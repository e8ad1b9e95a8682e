//! Drops the part of a sample's stack that the kernel reserved but did not fill.

use super::request::USER_REGISTERS;
use crate::sys::Record;

/// After the header, the address, the ids, the time and the period.
const CALL_CHAIN: usize = 40;

pub(super) fn copy_sample(sample: Record, out: &mut Vec<u8>) {
    let abi = CALL_CHAIN + 8 + 8 * sample.u64(CALL_CHAIN) as usize;
    let registers = if sample.u64(abi) == 0 { 0 } else { USER_REGISTERS.count_ones() as usize };
    let size_field = abi + 8 + 8 * registers;
    let reserved = sample.u64(size_field) as usize;
    if reserved == 0 {
        return sample.copy(0..sample.len(), out);
    }
    let filled = sample.u64(sample.len() - 8);
    // A spare word keeps a whole stack distinct from one that was cut at the limit.
    let kept = (filled as usize + 1).next_multiple_of(8).min(reserved);
    sample.copy(0..6, out);
    out.extend(((sample.len() - (reserved - kept)) as u16).to_ne_bytes());
    sample.copy(8..size_field, out);
    out.extend((kept as u64).to_ne_bytes());
    sample.copy(size_field + 8..size_field + 8 + kept, out);
    out.extend(filled.to_ne_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(reserved: usize, filled: usize) -> Vec<u8> {
        let registers = vec![7; USER_REGISTERS.count_ones() as usize];
        let stack: Vec<u64> = (0..reserved as u64 / 8).collect();
        let words =
            [&[9, 1, 2, 3, 4, 2, 5, 6, 2][..], &registers, &[reserved as u64], &stack, &[filled as u64]];
        let mut bytes: Vec<u8> = words.concat().into_iter().flat_map(u64::to_ne_bytes).collect();
        let size = bytes.len() as u16;
        bytes[6..8].copy_from_slice(&size.to_ne_bytes());
        bytes
    }

    #[test]
    fn keeps_the_filled_part_wherever_the_ring_wraps() {
        for (filled, kept) in [(0, 8), (20, 24), (64, 72), (256, 256)] {
            let whole = sample(256, filled);
            for cut in (8..=whole.len()).step_by(8) {
                let mut out = Vec::new();
                copy_sample(Record(&whole[..cut], &whole[cut..]), &mut out);
                assert_eq!(out, sample(kept, filled), "{filled} bytes filled, wrapped at {cut}");
            }
        }
    }
}
