//! Reads a sample in its ring, and copies it without the part of its stack that the kernel reserved but did not fill.

use jitperf_perf_data::Task;

use super::request::USER_REGISTERS;
use crate::sys::Record;

const PERIOD: usize = 32;
const CALL_CHAIN: usize = 40;

/// A sample in a ring.
#[derive(Clone, Copy)]
pub(super) struct Sample<'a> {
    record: Record<'a>,
    /// Where the size of the stack is.
    size_field: usize,
    reserved: usize,
}

impl<'a> Sample<'a> {
    pub(super) fn new(record: Record<'a>) -> Self {
        let abi = CALL_CHAIN + 8 + 8 * record.u64(CALL_CHAIN) as usize;
        let registers = if record.u64(abi) == 0 { 0 } else { USER_REGISTERS.count_ones() as usize };
        let size_field = abi + 8 + 8 * registers;
        Self { record, size_field, reserved: record.u64(size_field) as usize }
    }

    pub(super) fn task(self) -> Task {
        Task { pid: self.record.u32(16), tid: self.record.u32(20) }
    }

    pub(super) fn time(self) -> u64 {
        self.record.u64(24)
    }

    pub(super) fn period(self) -> u64 {
        self.record.u64(PERIOD)
    }

    pub(super) fn is_in_user_space(self) -> bool {
        self.record.u32(4) & 7 == 2
    }

    /// Whether it is from the event of one Python thread, which adds a word.
    pub(super) fn is_own(self) -> bool {
        self.record.len() > self.end()
    }

    fn end(self) -> usize {
        self.size_field + 8 + if self.reserved == 0 { 0 } else { self.reserved + 8 }
    }

    pub(super) fn copy(self, out: &mut Vec<u8>) {
        let Self { record, size_field, reserved } = self;
        let filled = if reserved == 0 { 0 } else { record.u64(self.end() - 8) };
        // A spare word keeps a whole stack distinct from one that was cut at the limit.
        let kept = (filled as usize + 1).next_multiple_of(8).min(reserved);
        record.copy(0..6, out);
        out.extend(((self.end() - (reserved - kept)) as u16).to_ne_bytes());
        record.copy(8..size_field, out);
        out.extend((kept as u64).to_ne_bytes());
        if reserved > 0 {
            record.copy(size_field + 8..size_field + 8 + kept, out);
            out.extend(filled.to_ne_bytes());
        }
    }
}

pub(super) fn set_period(sample: &mut [u8], period: u64) {
    sample[PERIOD..][..8].copy_from_slice(&period.to_ne_bytes());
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
                Sample::new(Record(&whole[..cut], &whole[cut..])).copy(&mut out);
                assert_eq!(out, sample(kept, filled), "{filled} bytes filled, wrapped at {cut}");
            }
        }
    }
}
