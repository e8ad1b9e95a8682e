//! Finds out whether a dump's line addresses are all too high.
//!
//! Old versions of perf put a function's code at offset 0x40 in its ELF file, and left it to producers to add that
//! offset to the addresses of lines. V8, Dart and LLVM still add it, and nothing in a dump says so.

use std::ops::Range;

use jitdump_format::DebugInfo;

const OLD_TEXT_OFFSET: u64 = 0x40;
/// How many functions are enough to tell whether a dump adds the offset.
const ENOUGH_FUNCTIONS: u32 = 2000;

/// The lowest and the highest address in a debug record.
#[derive(Clone, Copy)]
pub(super) struct LineAddresses {
    lowest: u64,
    highest: u64,
}

/// Counts the functions that speak for and against a bias, and decides for the dump as a whole.
#[derive(Default)]
pub(super) struct BiasDetector {
    functions: u32,
    /// The offset of the first debug record that was counted.
    first_record: u64,
    /// Against: a line lies below the offset.
    too_low_for_bias: u32,
    /// For: a line lies beyond the end of the code.
    beyond_code: u32,
    /// Weakly for: the first line lies exactly at the offset.
    starts_at_bias: u32,
}

impl BiasDetector {
    /// What [`BiasDetector::count`] needs to know of a debug record. Returns `None` once enough has been counted.
    pub(super) fn addresses_in(&self, info: &DebugInfo<'_>) -> Option<LineAddresses> {
        if self.functions >= ENOUGH_FUNCTIONS {
            return None;
        }
        let addresses =
            info.entries().map(|entry| entry.code_addr).filter(|&address| address >= info.code_addr());
        Some(LineAddresses { lowest: addresses.clone().min()?, highest: addresses.max()? })
    }

    /// Counts the debug record at the offset `record`, which describes the function at `code`.
    pub(super) fn count(&mut self, record: u64, addresses: LineAddresses, code: &Range<u64>) {
        if self.functions == 0 {
            self.first_record = record;
        }
        self.functions += 1;
        let size = code.end - code.start;
        let first_line = addresses.lowest.wrapping_sub(code.start);
        let last_line = addresses.highest.wrapping_sub(code.start);
        if first_line > size + OLD_TEXT_OFFSET {
            // The lines lie outside the code with or without a bias.
            return;
        }
        if first_line < OLD_TEXT_OFFSET {
            self.too_low_for_bias += 1;
        } else if last_line > size || size <= OLD_TEXT_OFFSET {
            self.beyond_code += 1;
        } else if first_line == OLD_TEXT_OFFSET {
            self.starts_at_bias += 1;
        }
    }

    fn is_biased(&self) -> bool {
        self.beyond_code > self.too_low_for_bias || (self.too_low_for_bias == 0 && self.starts_at_bias > 0)
    }

    /// The offset of the first debug record, if the addresses are too high.
    pub(super) fn first_biased_record(&self) -> Option<u64> {
        self.is_biased().then_some(self.first_record)
    }

    /// How much too high the addresses are.
    pub(super) fn bias(&self) -> u64 {
        if self.is_biased() { OLD_TEXT_OFFSET } else { 0 }
    }
}
