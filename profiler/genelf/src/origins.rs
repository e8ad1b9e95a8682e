//! The addresses at which a file's functions ran. Their relative jumps make sense only there.
//!
//! The section has two little-endian 64-bit words for each function, in ascending order: its address in the file, and
//! the one at which it ran.

use crate::ElfFunction;
use crate::dwarf::DebugSection;

/// The name of the section.
pub const SECTION: &str = ".jitperf.origins";

pub(crate) fn section(functions: &[ElfFunction<'_>], code_address: u64) -> Option<DebugSection> {
    let mut bytes = Vec::new();
    for function in functions {
        if let Some(origin) = function.origin {
            bytes.extend((code_address + function.offset).to_le_bytes());
            bytes.extend(origin.to_le_bytes());
        }
    }
    if bytes.is_empty() { None } else { Some(DebugSection { name: SECTION, bytes }) }
}

/// Where the function ran that starts at `address` in the file with this section.
pub fn find(section: &[u8], address: u64) -> Option<u64> {
    let (words, _) = section.as_chunks::<8>();
    let (pairs, _) = words.as_chunks::<2>();
    let index = pairs.binary_search_by_key(&address, |[start, _]| u64::from_le_bytes(*start)).ok()?;
    Some(u64::from_le_bytes(pairs[index][1]))
}
