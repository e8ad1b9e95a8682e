//! Reads of single values.

use jitperf_sampler::AddressSpace;

/// Each method reads the field at `offset` of a structure.
pub trait ReadValues {
    fn bytes<const N: usize>(&self, structure: u64, offset: u64) -> Option<[u8; N]>;

    fn short(&self, structure: u64, offset: u64) -> Option<u16> {
        self.bytes(structure, offset).map(u16::from_ne_bytes)
    }

    fn int(&self, structure: u64, offset: u64) -> Option<u32> {
        self.bytes(structure, offset).map(u32::from_ne_bytes)
    }

    /// `None` also if the pointer is null.
    fn pointer(&self, structure: u64, offset: u64) -> Option<u64> {
        self.bytes(structure, offset).map(u64::from_ne_bytes).filter(|&pointer| pointer != 0)
    }
}

impl ReadValues for AddressSpace {
    fn bytes<const N: usize>(&self, structure: u64, offset: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.read([(structure.checked_add(offset)?, &mut bytes[..])])?;
        Some(bytes)
    }
}
