use crate::inlines::{TAIL_FOOTER_SIZE, TAIL_MAGIC};
use crate::record::{DEBUG_ENTRY_FIXED_SIZE, DEBUG_INFO_FIXED_SIZE};
use crate::{DebugEntry, Endian, InlineInfo};

/// The source lines of a function. The entries are read on demand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DebugInfo<'a> {
    code_addr: u64,
    count: u64,
    /// All that follows the count, with any inline data at its end.
    body: &'a [u8],
    endian: Endian,
}

impl<'a> DebugInfo<'a> {
    pub(super) fn parse(bytes: &'a [u8], endian: Endian) -> Option<Self> {
        let entries = bytes.get(DEBUG_INFO_FIXED_SIZE..)?;
        let count = endian.u64_at(bytes, 24)?;
        let most = entries.len() / (DEBUG_ENTRY_FIXED_SIZE + 1);
        let fits = count <= most as u64 && (count > 0 || entries.len() < DEBUG_ENTRY_FIXED_SIZE);
        fits.then_some(Self { code_addr: endian.u64_at(bytes, 16)?, count, body: entries, endian })
    }

    /// The address of the function.
    pub fn code_addr(&self) -> u64 {
        self.code_addr
    }

    /// How many entries the record says that it has.
    pub fn nr_entry(&self) -> u64 {
        self.count
    }

    /// The entries. There are fewer than [`DebugInfo::nr_entry`] if the record is damaged.
    pub fn entries(&self) -> DebugEntries<'a> {
        let name_field = self.name_field_with_nuls();
        DebugEntries { rest: self.body, left: self.count, endian: self.endian, last_file: b"", name_field }
    }

    /// The function's inline data, if it has any. The entries have the innermost lines.
    pub fn inline_info(&self) -> Option<InlineInfo<'a>> {
        let end =
            self.body.len().checked_sub(TAIL_FOOTER_SIZE).filter(|_| self.body.ends_with(TAIL_MAGIC))?;
        let start = end.checked_sub(self.endian.u32_at(self.body, end)? as usize).unwrap_or(end);
        Some(InlineInfo { code_addr: self.code_addr, body: &self.body[start..end], endian: self.endian })
    }

    /// Whether the file names hold NULs, and so cannot be the real ones.
    pub fn has_garbled_names(&self) -> bool {
        self.name_field_with_nuls().is_some()
    }

    /// Node 20 writes names of the right length from the wrong memory, so that they hold NULs. Then the
    /// entries cannot be told apart by their names' ends, but they are all of one size.
    fn name_field_with_nuls(&self) -> Option<usize> {
        if self.body.ends_with(TAIL_MAGIC) {
            return None;
        }
        let mut plain = DebugEntries {
            rest: self.body,
            left: self.count,
            endian: self.endian,
            last_file: b"",
            name_field: None,
        };
        let near_code = |address: u64| address.abs_diff(self.code_addr) <= u64::from(u32::MAX);
        let in_range = plain.by_ref().take_while(|entry| near_code(entry.code_addr)).count();
        if in_range as u64 == self.count && plain.rest.len() < 8 {
            return None;
        }
        let (count, total) = (self.count as usize, self.body.len());
        let shortest = total.saturating_sub(7).div_ceil(count.max(1)).max(DEBUG_ENTRY_FIXED_SIZE + 1);
        (shortest..=total.checked_div(count)?)
            .find(|&stride| {
                let mut entries = self.body.chunks_exact(stride).take(count);
                entries.all(|entry| {
                    entry[stride - 1] == 0 && self.endian.u64_at(entry, 0).is_some_and(near_code)
                })
            })
            .map(|stride| stride - DEBUG_ENTRY_FIXED_SIZE)
    }
}

/// The entries of a [`DebugInfo`].
#[derive(Clone, Debug)]
pub struct DebugEntries<'a> {
    rest: &'a [u8],
    left: u64,
    endian: Endian,
    last_file: &'a [u8],
    name_field: Option<usize>,
}

impl<'a> Iterator for DebugEntries<'a> {
    type Item = DebugEntry<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        const SAME_FILE: &[u8] = b"\xff";
        self.left = self.left.checked_sub(1)?;
        let (fixed, rest) = self.rest.split_at_checked(DEBUG_ENTRY_FIXED_SIZE)?;
        let name = &rest[..memchr::memchr(0, rest)?];
        self.rest = rest.get(self.name_field.unwrap_or(name.len() + 1)..)?;
        if name != SAME_FILE {
            self.last_file = name;
        }
        Some(DebugEntry {
            code_addr: self.endian.u64_at(fixed, 0)?,
            line: self.endian.u32_at(fixed, 8)?,
            discrim: self.endian.u32_at(fixed, 12)?,
            file: self.last_file,
        })
    }
}
