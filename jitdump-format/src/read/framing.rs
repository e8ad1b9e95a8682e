//! Finds where records start, also after damage.

use super::{Entry, Record, body};
use crate::record::PREFIX_SIZE;
use crate::{Endian, Error, ErrorKind};

/// Linux gives out no larger process id.
const PID_LIMIT: u32 = 1 << 22;
/// A writer's unfinished group is at most a mark, the two records of a shadow, lines, inlines, unwind tables and a load.
const GROUP_RECORDS: usize = 7;
/// How many records of unknown kinds in a row are believed.
const UNKNOWN_RUN: usize = 16;

/// The records of a [`Dump`](super::Dump). Reading goes on after an error, and takes linear time.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    bytes: &'a [u8],
    endian: Endian,
    offset: usize,
    /// The record at `offset`, if looking ahead has parsed it already.
    parsed: Option<Entry<'a>>,
    /// Where the zeros start that a writer has allocated and not yet filled.
    zero_tail: usize,
}

impl<'a> Records<'a> {
    pub(super) fn new(bytes: &'a [u8], endian: Endian, offset: usize) -> Self {
        let zero_tail = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        Self { bytes, endian, offset, parsed: None, zero_tail }
    }

    /// The record at `offset`. Any bytes pass for an unknown record, so what follows has to vouch for it.
    #[inline(always)]
    fn record(&self, offset: usize) -> Option<Entry<'a>> {
        let entry = body::parse(self.bytes, self.endian, offset)?;
        if matches!(entry.record, Record::Unknown { .. }) && !self.leads_to_known_record(offset) {
            return None;
        }
        Some(entry)
    }

    /// Whether the records from `offset` on soon reach a known record, or the end of the file.
    #[cold]
    fn leads_to_known_record(&self, mut offset: usize) -> bool {
        for _ in 0..UNKNOWN_RUN {
            let Some(entry) = body::parse(self.bytes, self.endian, offset) else { return false };
            offset = end(&entry);
            if !matches!(entry.record, Record::Unknown { .. }) || offset == self.bytes.len() {
                return true;
            }
        }
        false
    }

    /// The record at `offset`, if it is too well-formed to be chance bytes inside another.
    fn convincing_record(&self, offset: usize) -> Option<Entry<'a>> {
        let entry = body::parse(self.bytes, self.endian, offset)?;
        let convincing = match entry.record {
            Record::Load(load) | Record::Shadow(load) => {
                let same_address = load.vma == load.code_addr || load.vma == 0;
                load.pid < PID_LIMIT && load.code_addr != 0 && !load.code.is_empty() && same_address
            }
            Record::Move(moved) | Record::Relocated(moved) => {
                moved.pid < PID_LIMIT && moved.code_size <= u32::MAX.into()
            }
            Record::DebugInfo(info) => {
                let first_address = self.endian.u64_at(self.bytes, offset + 32);
                info.nr_entry() > 0
                    && first_address.is_some_and(|first| first.abs_diff(info.code_addr()) < 1 << 24)
            }
            Record::UnwindingInfo(info) => info.eh_frame_hdr.first() == Some(&1),
            Record::InlineInfo(_) | Record::Freed(_) | Record::Unmapped(_) | Record::Logging(_) => true,
            Record::Close | Record::Unknown { .. } => false,
        };
        convincing.then_some(entry)
    }

    fn search(&self, from: usize, to: usize) -> Option<Entry<'a>> {
        (from..to.min(self.zero_tail)).find_map(|offset| self.convincing_record(offset))
    }

    /// A writer that maps its dump stores a group's first size last. Until then the group is not part of
    /// the dump, and what there is of it may be incomplete.
    fn is_unfinished_group(&self, offset: usize) -> bool {
        if self.endian.u32_at(self.bytes, offset + 4) != Some(0) {
            return false;
        }
        let mut from = offset + 1;
        for _ in 0..GROUP_RECORDS {
            match self.search(from, self.zero_tail) {
                None => return true,
                Some(entry) if end(&entry) + PREFIX_SIZE > self.bytes.len() => return false,
                Some(entry) => from = end(&entry),
            }
        }
        false
    }

    /// Whether a writer that maps its dump was killed in the group at `offset`. Such a writer tears no record.
    #[cold]
    fn was_killed_in_group(&self, offset: usize) -> bool {
        /// Such a writer keeps zeros ahead of its records. No record ends in so many.
        const ZEROS_AHEAD: usize = 256;
        self.bytes.len() - self.zero_tail >= ZEROS_AHEAD && self.is_unfinished_group(offset)
    }

    fn skip_to(&mut self, next: Option<Entry<'a>>, kind: ErrorKind) -> Error {
        let start = self.offset;
        self.offset = next.map_or(self.bytes.len(), |entry| entry.offset as usize);
        self.parsed = next;
        Error { offset: start as u64, skipped: (self.offset - start) as u64, kind }
    }

    #[cold]
    fn damage(&mut self) -> Option<Error> {
        if self.is_unfinished_group(self.offset) {
            self.offset = self.bytes.len();
            return None;
        }
        let next = self.search(self.offset + 1, self.zero_tail);
        let size = self.endian.u32_at(self.bytes, self.offset + 4);
        let cut_off =
            next.is_none() && size.is_none_or(|size| size as usize > self.bytes.len() - self.offset);
        Some(self.skip_to(next, if cut_off { ErrorKind::Truncated } else { ErrorKind::Malformed }))
    }
}

fn end(entry: &Entry<'_>) -> usize {
    entry.offset as usize + entry.size as usize
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Entry<'a>, Error>;

    // A copy of an `Entry` from one function to the next takes longer than parsing it. So all that a sound record
    // passes through is inlined into the caller's loop, which makes reading a large dump three times as fast.
    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.offset >= self.zero_tail {
            return None;
        }
        if self.parsed.is_none() {
            self.parsed = self.record(self.offset);
        }
        let Some(entry) = self.parsed else {
            return self.damage().map(Err);
        };
        // A torn record still has a sound start. What gives it away is that no record follows it, or
        // that an earlier one does, because the writer has repeated itself.
        self.parsed = self.record(end(&entry));
        let is_suspect =
            self.parsed.is_none_or(|next| next.timestamp < entry.timestamp) && end(&entry) < self.zero_tail;
        let inside = is_suspect.then(|| self.search(self.offset + 1, end(&entry))).flatten();
        if let Some(inside) = inside.filter(|_| !self.was_killed_in_group(end(&entry))) {
            return Some(Err(self.skip_to(Some(inside), ErrorKind::Torn)));
        }
        self.offset = end(&entry);
        Some(Ok(entry))
    }
}
