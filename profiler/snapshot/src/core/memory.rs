//! The memory of a core's process, for an interpreter's walker.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use jitperf_sampler::SavedMemory;

use super::binaries::FileMapping;
use super::file::CoreFile;

/// The core's bytes, and where the core has left some out, those of the mapped binary.
pub(super) struct CoreMemory {
    core: Arc<CoreFile>,
    /// In ascending order.
    from_binaries: Vec<(Range<u64>, Bytes)>,
}

impl CoreMemory {
    pub(super) fn new(core: Arc<CoreFile>, mappings: &[FileMapping]) -> Self {
        let mut from_binaries = Vec::new();
        for mapping in mappings {
            if let Some(binary) = mapping.file.binary()
                && mapping.offset <= binary.contents.len() as u64
            {
                from_binaries.push((mapping.range.clone(), binary.contents.slice(mapping.offset as usize..)));
            }
        }
        Self { core, from_binaries }
    }

    fn bytes_at(&self, address: u64) -> Option<Bytes> {
        let saved = self.core.bytes_at(address);
        if !saved.is_empty() {
            return Some(saved);
        }
        // The process may have changed what has been cut off.
        if self.core.segment_at(address).is_some_and(|segment| segment.is_cut) {
            return None;
        }
        let index = self.from_binaries.partition_point(|(range, _)| range.end <= address);
        let (range, bytes) = self.from_binaries.get(index)?;
        let offset = address.checked_sub(range.start)?;
        let end = (range.end - range.start).min(bytes.len() as u64);
        (offset < end).then(|| bytes.slice(offset as usize..end as usize))
    }
}

impl SavedMemory for CoreMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let mut filled = 0;
        while filled < buffer.len() {
            let bytes = self.bytes_at(address.checked_add(filled as u64)?)?;
            let size = bytes.len().min(buffer.len() - filled);
            buffer[filled..][..size].copy_from_slice(&bytes[..size]);
            filled += size;
        }
        Some(())
    }
}
