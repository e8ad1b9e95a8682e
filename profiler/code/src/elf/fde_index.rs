//! Finds an FDE in an unwind section that comes without a search table.

use gimli::{BaseAddresses, CieOrFde, Reader, UnwindSection};

/// A section's FDEs, in order of address.
pub(super) struct FdeIndex(Vec<IndexedFde>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct IndexedFde {
    first_address: u64,
    /// Where the FDE lies in its section.
    offset: usize,
}

impl FdeIndex {
    /// Reads the section up to its end, or up to the first entry whose header is damaged.
    pub(super) fn of<R: Reader<Offset = usize>, S: UnwindSection<R>>(
        section: &S,
        bases: &BaseAddresses,
    ) -> Self {
        let mut fdes = Vec::new();
        let mut entries = section.entries(bases);
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(fde) = partial.parse(S::cie_from_offset)
            {
                fdes.push(IndexedFde { first_address: fde.initial_address(), offset: fde.offset() });
            }
        }
        fdes.sort_unstable();
        Self(fdes)
    }

    /// The offset of the last FDE that starts at or below an address.
    pub(super) fn offset_for(&self, address: u64) -> Option<usize> {
        let count = self.0.partition_point(|fde| fde.first_address <= address);
        self.0[..count].last().map(|fde| fde.offset)
    }
}
