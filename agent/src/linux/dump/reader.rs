//! Reads the agent's own records back from its dump.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use jitdump_format::{Endian, Entry};

/// The records in a range of a dump, one after another.
pub(super) struct Reader<'a> {
    file: &'a File,
    /// The part of the file that has not been given out.
    unread: Range<u64>,
    /// How many bytes are read at a time, unless a record is larger.
    window_size: u64,
    window: Vec<u8>,
    /// Where in the file `window` starts.
    window_start: u64,
}

impl<'a> Reader<'a> {
    pub(super) fn new(file: &'a File, records: Range<u64>, window_size: u64) -> Self {
        Self { file, window_start: records.start, unread: records, window_size, window: Vec::new() }
    }

    /// The next record, with its true offset in the file.
    pub(super) fn next(&mut self) -> io::Result<Option<Entry<'_>>> {
        /// A record starts with its id and its size.
        const SIZE_FIELD: Range<usize> = 4..8;
        if self.unread.is_empty() {
            return Ok(None);
        }
        let mut size = [0; 4];
        size.copy_from_slice(&self.peek(SIZE_FIELD.end as u64)?[SIZE_FIELD]);
        let size = u64::from(u32::from_ne_bytes(size));
        let offset = self.unread.start;
        self.peek(size)?;
        self.unread.start += size;
        let record = &self.window[(offset - self.window_start) as usize..];
        let mut entry = Entry::parse(record, Endian::NATIVE).ok_or(io::ErrorKind::InvalidData)?;
        entry.offset = offset;
        Ok(Some(entry))
    }

    /// At least the next `size` bytes.
    fn peek(&mut self, size: u64) -> io::Result<&[u8]> {
        let Range { start, end } = self.unread;
        if start + size > end {
            return Err(io::ErrorKind::InvalidData.into());
        }
        if start + size > self.window_start + self.window.len() as u64 {
            self.window_start = start;
            read_range(self.file, start..end.min(start + size.max(self.window_size)), &mut self.window)?;
        }
        Ok(&self.window[(start - self.window_start) as usize..])
    }
}

/// Makes `buffer` a copy of a part of the file. A lack of memory is an error like any other.
pub(super) fn read_range(file: &File, range: Range<u64>, buffer: &mut Vec<u8>) -> io::Result<()> {
    let size = (range.end - range.start) as usize;
    buffer.try_reserve(size.saturating_sub(buffer.len()))?;
    buffer.resize(size, 0);
    file.read_exact_at(buffer, range.start)
}
