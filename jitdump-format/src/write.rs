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
        self.words([header.timestamp, header.flags]);
    }

    /// Writes a load.
    #[inline]
    pub fn load(&mut self, timestamp: u64, load: &Load<'_>) {
        self.load_without_code(timestamp, load);
        self.sink.put(load.code);
    }

    /// Writes a load up to its code, which the caller puts straight after it.
    #[inline(always)]
    pub fn load_without_code(&mut self, timestamp: u64, load: &Load<'_>) {
        let size = Load::size_for(load.name.len(), load.code.len());
        let (ids, code_size) = (self.pair(load.pid, load.tid), load.code.len() as u64);
        self.words([
            self.prefix(LOAD, size),
            timestamp,
            ids,
            load.vma,
            load.code_addr,
            code_size,
            load.code_index,
        ]);
        self.string(load.name);
    }

    /// Writes a [`Record::Shadow`](crate::Record::Shadow) of `size` bytes at `address`, for the load that is to
    /// follow. That load must come with unwind tables.
    ///
    /// perf names a load's ELF file after its index, and maps as much of it as the code and the `mapped_size` of the
    /// tables before it add up to. So one byte of code and empty tables are enough: the true load overwrites the file.
    #[inline(always)]
    pub fn shadow(&mut self, timestamp: u64, load: &Load<'_>, address: u64, size: u64) {
        /// perf rounds the size of the code up to this.
        const CODE_ROOM: u64 = 8;
        let mapped_size = size.saturating_sub(CODE_ROOM);
        self.unwinding_info(timestamp, &UnwindingInfo { mapped_size, eh_frame: &[], eh_frame_hdr: &[] });
        self.load(
            timestamp,
            &Load { vma: address, code_addr: address, name: mark::SHADOW_NAME, code: &[0], ..*load },
        );
    }

    /// Writes a move. perf 7.2 and 7.3 crash on it, and on [`Writer::relocated`] they do not.
    #[inline(always)]
    pub fn moved(&mut self, timestamp: u64, moved: &Move) {
        let Move { pid, tid, vma, old_code_addr: old, new_code_addr: new, code_size, code_index } = *moved;
        self.words([
            self.prefix(MOVE, Move::SIZE),
            timestamp,
            self.pair(pid, tid),
            vma,
            old,
            new,
            code_size,
            code_index,
        ]);
    }

    /// Writes the source lines of the function that is about to be loaded at `code_addr`.
    #[inline]
    pub fn debug_info<'a>(
        &mut self,
        timestamp: u64,
        code_addr: u64,
        entries: impl Iterator<Item = DebugEntry<'a>> + Clone,
    ) {
        let prefix = self.prefix(DEBUG_INFO, DebugEntry::record_size(entries.clone()));
        self.words([prefix, timestamp, code_addr, entries.clone().count() as u64]);
        entries.for_each(|entry| self.debug_entry(&entry));
    }

    #[inline(always)]
    fn debug_entry(&mut self, entry: &DebugEntry<'_>) {
        self.words([entry.code_addr, self.pair(entry.line, entry.discrim)]);
        self.string(entry.file);
    }

    /// Writes unwind tables in the order that perf reads, which is the reverse of the specification's.
    #[inline(always)]
    pub fn unwinding_info(&mut self, timestamp: u64, info: &UnwindingInfo<'_>) {
        let (prefix, header_size) =
            (self.prefix(UNWINDING_INFO, info.size()), info.eh_frame_hdr.len() as u64);
        self.words([
            prefix,
            timestamp,
            info.eh_frame.len() as u64 + header_size,
            header_size,
            info.mapped_size,
        ]);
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

    /// Writes the mark that a function has moved.
    pub fn relocated(&mut self, timestamp: u64, moved: &Move) {
        self.words([self.prefix(DEBUG_INFO, mark::RELOCATED_SIZE), timestamp, moved.old_code_addr, 0]);
        self.words([moved.code_size, moved.new_code_addr, moved.code_index, self.pair(moved.pid, moved.tid)]);
        self.bytes(mark::RELOCATED);
    }

    /// Writes a change in whether code is being logged.
    pub fn logging(&mut self, timestamp: u64, change: Logging) {
        self.mark(timestamp, 0, 0, change.letters());
    }

    #[inline]
    fn mark(&mut self, timestamp: u64, address: u64, size: u64, letters: &[u8; 4]) {
        self.words([self.prefix(DEBUG_INFO, Logging::SIZE), timestamp, address, 0, size]);
        self.bytes(letters);
    }

    /// Writes the record that ends a dump. It is optional, and perf reads nothing after it.
    pub fn close(&mut self, timestamp: u64) {
        self.words([self.prefix(CLOSE, PREFIX_SIZE), timestamp]);
    }

    /// The word that starts a record.
    #[inline(always)]
    fn prefix(&self, id: u32, size: usize) -> u64 {
        self.pair(id, size as u32)
    }

    /// The word that is written as these two.
    #[inline(always)]
    pub(crate) fn pair(&self, first: u32, second: u32) -> u64 {
        let (low, high) = if self.endian == Endian::Big { (second, first) } else { (first, second) };
        u64::from(high) << 32 | u64::from(low)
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

    /// In one piece, so that the sink looks for room only once.
    #[inline(always)]
    pub(crate) fn words<const N: usize>(&mut self, words: [u64; N]) {
        let mut bytes = [[0; 8]; N];
        for (place, word) in bytes.iter_mut().zip(words) {
            *place = self.endian.u64_bytes(word);
        }
        self.sink.put(bytes.as_flattened());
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
    #[inline(always)]
    pub fn entry(&mut self, entry: &DebugEntry<'_>) {
        self.writer.debug_entry(entry);
        self.size += DEBUG_ENTRY_FIXED_SIZE + entry.file.len() + 1;
        self.count += 1;
    }

    /// Sorts the entries so far by address, and keeps the order of those at one address.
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
