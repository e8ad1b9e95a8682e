use std::collections::TryReserveError;

use crate::inlines::{TAIL_FOOTER_SIZE, TAIL_MAGIC};
use crate::record::*;
use crate::{Endian, InlineTable, Logging, mark};

/// Where a [`Writer`] puts its bytes.
pub trait Sink {
    /// Appends `bytes`.
    fn put(&mut self, bytes: &[u8]);
}

impl Sink for Vec<u8> {
    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

impl<S: Sink> Sink for &mut S {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        (**self).put(bytes);
    }
}

/// Encodes a header and records, with no padding: readers disagree on where a padded load's code is.
///
/// The caller keeps each record under 4 GiB, and NULs out of names.
#[derive(Debug)]
pub struct Writer<S> {
    sink: S,
    endian: Endian,
}

impl<S: Sink> Writer<S> {
    /// A writer that appends to `sink`.
    #[inline]
    pub fn new(sink: S, endian: Endian) -> Self {
        Self { sink, endian }
    }

    /// Gives the sink back.
    #[inline]
    pub fn into_inner(self) -> S {
        self.sink
    }

    /// Writes the file's header.
    pub fn header(&mut self, header: &Header) {
        for field in [MAGIC, header.version, Header::SIZE as u32, header.elf_mach, 0, header.pid] {
            self.u32(field);
        }
        self.u64(header.timestamp);
        self.u64(header.flags);
    }

    /// Writes a load.
    #[inline]
    pub fn load(&mut self, timestamp: u64, load: &Load<'_>) {
        self.load_without_code(timestamp, load);
        self.sink.put(load.code);
    }

    /// Writes a load up to its code, which the caller puts straight after it.
    #[inline]
    pub fn load_without_code(&mut self, timestamp: u64, load: &Load<'_>) {
        self.prefix(LOAD, Load::size_for(load.name.len(), load.code.len()), timestamp);
        self.u32(load.pid);
        self.u32(load.tid);
        for field in [load.vma, load.code_addr, load.code.len() as u64, load.code_index] {
            self.u64(field);
        }
        self.string(load.name);
    }

    /// Writes a move.
    #[inline]
    pub fn moved(&mut self, timestamp: u64, moved: &Move) {
        self.prefix(MOVE, Move::SIZE, timestamp);
        self.u32(moved.pid);
        self.u32(moved.tid);
        for field in [moved.vma, moved.old_code_addr, moved.new_code_addr, moved.code_size, moved.code_index]
        {
            self.u64(field);
        }
    }

    /// Writes the source lines of the function that is about to be loaded at `code_addr`.
    #[inline]
    pub fn debug_info<'a>(
        &mut self,
        timestamp: u64,
        code_addr: u64,
        entries: impl Iterator<Item = DebugEntry<'a>> + Clone,
    ) {
        self.prefix(DEBUG_INFO, DebugEntry::record_size(entries.clone()), timestamp);
        self.u64(code_addr);
        self.u64(entries.clone().count() as u64);
        entries.for_each(|entry| self.debug_entry(&entry));
    }

    #[inline(always)]
    fn debug_entry(&mut self, entry: &DebugEntry<'_>) {
        self.u64(entry.code_addr);
        self.u32(entry.line);
        self.u32(entry.discrim);
        self.string(entry.file);
    }

    /// Writes unwind tables in the order that perf reads, which is the reverse of the specification's.
    #[inline]
    pub fn unwinding_info(&mut self, timestamp: u64, info: &UnwindingInfo<'_>) {
        self.prefix(UNWINDING_INFO, info.size(), timestamp);
        self.u64((info.eh_frame.len() + info.eh_frame_hdr.len()) as u64);
        self.u64(info.eh_frame_hdr.len() as u64);
        self.u64(info.mapped_size);
        self.sink.put(info.eh_frame);
        self.sink.put(info.eh_frame_hdr);
    }

    /// Writes that the function at `address` is gone.
    #[inline]
    pub fn freed(&mut self, timestamp: u64, address: u64, size: u64) {
        self.mark(timestamp, address, size, mark::FREED);
    }

    /// Writes that all code in the `size` bytes at `address` is gone.
    pub fn unmapped(&mut self, timestamp: u64, address: u64, size: u64) {
        self.mark(timestamp, address, size, mark::UNMAPPED);
    }

    /// Writes a change in whether code is being logged.
    pub fn logging(&mut self, timestamp: u64, change: Logging) {
        self.mark(timestamp, 0, 0, change.letters());
    }

    #[inline]
    fn mark(&mut self, timestamp: u64, address: u64, size: u64, letters: &[u8; 4]) {
        self.prefix(DEBUG_INFO, Logging::SIZE, timestamp);
        for field in [address, 0, size] {
            self.u64(field);
        }
        self.bytes(letters);
    }

    /// Writes the record that ends a dump. It is optional, and perf reads nothing after it.
    pub fn close(&mut self, timestamp: u64) {
        self.prefix(CLOSE, PREFIX_SIZE, timestamp);
    }

    #[inline(always)]
    fn prefix(&mut self, id: u32, size: usize, timestamp: u64) {
        self.u32(id);
        self.u32(size as u32);
        self.u64(timestamp);
    }

    #[inline(always)]
    pub(crate) fn bytes(&mut self, bytes: &[u8]) {
        self.sink.put(bytes);
    }

    #[inline(always)]
    fn string(&mut self, text: &[u8]) {
        self.sink.put(text);
        self.sink.put(&[0]);
    }

    #[inline(always)]
    pub(crate) fn u32(&mut self, value: u32) {
        self.sink.put(&self.endian.u32_bytes(value));
    }

    #[inline(always)]
    pub(crate) fn u64(&mut self, value: u64) {
        self.sink.put(&self.endian.u64_bytes(value));
    }
}

/// Encodes a function's source lines in one pass, for a caller that learns of them one by one.
#[derive(Debug)]
pub struct DebugInfoWriter<S> {
    writer: Writer<S>,
    size: usize,
    count: u64,
}

impl<S: Sink + AsMut<[u8]>> DebugInfoWriter<S> {
    /// Starts a record at the end of `sink`, for the function that is about to be loaded at `code_addr`.
    #[inline]
    pub fn new(sink: S, endian: Endian, timestamp: u64, code_addr: u64) -> Self {
        let mut writer = Writer::new(sink, endian);
        writer.debug_info(timestamp, code_addr, std::iter::empty());
        Self { writer, size: DEBUG_INFO_FIXED_SIZE, count: 0 }
    }

    /// Adds an entry.
    #[inline]
    pub fn entry(&mut self, entry: &DebugEntry<'_>) {
        self.writer.debug_entry(entry);
        self.size += DEBUG_ENTRY_FIXED_SIZE + entry.file.len() + 1;
        self.count += 1;
    }

    /// Sorts the entries so far by address, and keeps the order of those at one address.
    #[doc(hidden)]
    #[cold]
    pub fn sort(&mut self) -> Result<(), TryReserveError> {
        let (written, endian) = (self.writer.sink.as_mut(), self.writer.endian);
        let Some(start) = written.len().checked_sub(self.size) else { return Ok(()) };
        let entries = &mut written[start + DEBUG_INFO_FIXED_SIZE..];
        let (mut order, mut sorted, mut at) = (Vec::new(), Vec::new(), 0);
        order.try_reserve_exact(self.count as usize)?;
        sorted.try_reserve_exact(entries.len())?;
        while let Some(name) =
            entries.get(at + DEBUG_ENTRY_FIXED_SIZE..).and_then(|rest| memchr::memchr(0, rest))
        {
            let end = at + DEBUG_ENTRY_FIXED_SIZE + name + 1;
            order.push((endian.u64_at(entries, at), at, end));
            at = end;
        }
        order.sort_unstable();
        order.iter().for_each(|&(_, start, end)| sorted.extend_from_slice(&entries[start..end]));
        entries[..at].copy_from_slice(&sorted);
        Ok(())
    }

    /// Adds the inline data, after the last entry. There must be at least one entry.
    #[doc(hidden)]
    pub fn inlines(&mut self, code_addr: u64, table: &InlineTable) {
        table.write(&mut self.writer, code_addr);
        self.writer.u32(table.size() as u32);
        self.writer.bytes(TAIL_MAGIC);
        self.size += table.size() + TAIL_FOOTER_SIZE;
    }

    /// The size of the record so far, in bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// Fills in the record's size and count, unless the sink has lost the record.
    #[inline]
    pub fn finish(mut self) {
        let (written, endian) = (self.writer.sink.as_mut(), self.writer.endian);
        let Some(start) = written.len().checked_sub(self.size) else { return };
        let record = &mut written[start..][..DEBUG_INFO_FIXED_SIZE];
        record[4..8].copy_from_slice(&endian.u32_bytes(self.size as u32));
        record[24..].copy_from_slice(&endian.u64_bytes(self.count));
    }
}
