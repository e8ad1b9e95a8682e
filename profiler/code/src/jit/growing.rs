//! Reads a dump that a running process is still writing.
//!
//! Such a dump is never mapped, since the process may overwrite or shorten it. Pieces of it are copied instead. The
//! parser reads only whole dumps, so each piece is put behind a copy of the dump's header.

use std::fs::File;
use std::io;
use std::num::NonZeroU64;
use std::sync::Arc;

use bytes::Bytes;
use jitdump_format::{Dump, Endian, ErrorKind};
use jitperf_target::contents;

use super::MAX_CODE_SIZE;
use super::dump::RecordBytes;
use super::index::Indexer;
use super::logged::{Companions, Logged};

/// The size of the first piece of each read. It is small because most reads find no new record.
const FIRST_WINDOW: u64 = 1 << 10;
/// The pieces grow up to this size, or further if a single record needs it.
const USUAL_WINDOW: u64 = 1 << 20;
/// No usable record is larger. A dump is not read beyond a record that claims to be.
const MAX_RECORD_SIZE: u64 = 2 * MAX_CODE_SIZE as u64;
/// A writer may fill the space for future records with zeros. If a piece of this size ends in zeros for half of its
/// length, the dump is taken to end there.
const MAX_WINDOW_OF_ZEROS: u64 = 32 << 20;
/// Every record starts with its id, its size and its time.
const RECORD_PREFIX_SIZE: usize = 16;

#[derive(Clone)]
pub(super) struct GrowingDump {
    file: Arc<File>,
    /// The bytes before the first record. It is empty until [`GrowingDump::read_header`] has been called.
    pub(super) header: Bytes,
}

/// How far a read has got.
pub(super) struct Progress {
    /// Where the first record that has not been read starts.
    pub(super) position: u64,
    /// See [`CodeLog::is_behind`](super::CodeLog::is_behind).
    pub(super) is_behind: bool,
}

impl GrowingDump {
    pub(super) fn new(file: File) -> Self {
        Self { file: Arc::new(file), header: Bytes::new() }
    }

    /// Reads the header. If the file has no valid header yet, this keeps the file's first bytes in its place.
    pub(super) fn read_header(&mut self) -> io::Result<()> {
        let start = contents::copy_range(&self.file, 0..FIRST_WINDOW)?;
        let first_record = Dump::parse(&start).map_or(start.len(), |dump| dump.first_record() as usize);
        self.header = start.slice(..first_record);
        Ok(())
    }

    /// Gives the records that have been added to `indexer`. Unless `is_last`, an unfinished end is left for later.
    pub(super) fn read_on(
        &self,
        indexer: &mut Indexer,
        progress: &mut Progress,
        is_last: bool,
    ) -> io::Result<()> {
        let mut size = FIRST_WINDOW;
        loop {
            let start = progress.position;
            let window = contents::copy_range(&self.file, start..start + size)?;
            let reaches_end = (window.len() as u64) < size
                || (is_last && size >= MAX_WINDOW_OF_ZEROS && is_all_zeros(&window[window.len() / 2..]));
            let is_final = is_last && reaches_end;
            let finished = if is_final { &window } else { finished_records(&window, indexer.file.endian) };
            progress.position = self.index(finished, start, is_final, indexer);

            let rest = &window[(progress.position - start) as usize..];
            if !is_last && is_uncommitted(rest) {
                progress.is_behind = false;
                return Ok(());
            }
            let has_advanced = progress.position > start;
            let may_have_more = has_advanced && finished.len() < window.len();
            if reaches_end && !may_have_more {
                let has_no_records = progress.position == self.header.len() as u64;
                progress.is_behind = has_no_records || !rest.is_empty();
                return Ok(());
            }

            size = if has_advanced { USUAL_WINDOW.min(8 * size) } else { 2 * size };
            if size > MAX_RECORD_SIZE {
                let text = format!("a record has more than the limit of {} MiB", MAX_RECORD_SIZE >> 20);
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, text));
            }
        }
    }

    /// Gives `records`, which lie at `start` in the file, to `indexer`. Returns the file offset at which to go on.
    /// Unless `is_final`, this stops at a faulty record that more bytes could still mend.
    fn index(&self, records: &[u8], start: u64, is_final: bool, indexer: &mut Indexer) -> u64 {
        let bytes = [&*self.header, records].concat();
        let Ok(dump) = Dump::parse(&bytes) else { return start };
        let shift = start - self.header.len() as u64;
        let mut position = start;
        for entry in dump.records() {
            let end = match entry {
                Ok(entry) => entry.offset + u64::from(entry.size),
                Err(error) if is_final || is_lasting_damage(&error, &bytes) => error.offset + error.skipped,
                Err(_) => break,
            };
            indexer.add(entry, shift);
            position = end + shift;
        }
        position
    }

    /// Copies one function's records into a small dump of their own.
    pub(super) fn copy_records(&self, logged: &Logged, endian: Endian) -> Option<RecordBytes> {
        let file_size = self.file.metadata().ok()?.len();
        let mut dump = self.header.to_vec();
        // Appends the record at a file offset, and returns its offset in the copy.
        let mut append = |offset: u64| {
            let size = claimed_size(&contents::copy_range(&self.file, offset..offset + 8).ok()?, endian)?;
            let end = offset + u64::from(size);
            if end > file_size || u64::from(size) > MAX_RECORD_SIZE {
                return None;
            }
            let offset_in_copy = dump.len() as u64;
            dump.extend_from_slice(&contents::copy_range(&self.file, offset..end).ok()?);
            NonZeroU64::new(offset_in_copy)
        };
        let in_file = logged.companions();
        let companions = Companions {
            debug: in_file.debug.and_then(|offset| append(offset.get())),
            inlines: in_file.inlines.and_then(|offset| append(offset.get())),
            unwind: in_file.unwind.and_then(|offset| append(offset.get())),
            unwind_owner: in_file.unwind_owner,
        };
        let load = append(logged.load)?.get();
        Some(RecordBytes { dump: dump.into(), load, companions })
    }
}

fn is_all_zeros(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0)
}

/// The size that the record at the start of `bytes` claims to have.
fn claimed_size(bytes: &[u8], endian: Endian) -> Option<u32> {
    let field = *bytes.get(4..)?.first_chunk()?;
    Some(if endian == Endian::Big { u32::from_be_bytes(field) } else { u32::from_le_bytes(field) })
}

/// Whether the record at the start of `bytes` has the size 0. A writer that maps its dump stores the size last.
fn is_uncommitted(bytes: &[u8]) -> bool {
    claimed_size(bytes, Endian::NATIVE) == Some(0)
}

/// Leaves out a last record that is cut off or not yet committed. Such a record would make its predecessor look torn,
/// and bytes inside it could pass for the next record.
fn finished_records(window: &[u8], endian: Endian) -> &[u8] {
    /// A larger size is more likely what a real tear has left.
    const MAX_PLAUSIBLE_SIZE: usize = 16 << 20;
    let mut end = 0;
    loop {
        let size = claimed_size(&window[end..], endian).unwrap_or(0) as usize;
        if (RECORD_PREFIX_SIZE..=window.len() - end).contains(&size) {
            end += size;
        } else if size == 0 || (RECORD_PREFIX_SIZE..MAX_PLAUSIBLE_SIZE).contains(&size) {
            return &window[..end];
        } else {
            // This is damage, and the parser must see what follows in order to get past it.
            return window;
        }
    }
}

/// Whether more bytes would not mend a faulty record, because whole records follow it.
fn is_lasting_damage(error: &jitdump_format::Error, bytes: &[u8]) -> bool {
    error.kind != ErrorKind::Truncated
        && !is_uncommitted(&bytes[error.offset as usize..])
        && error.offset + error.skipped < bytes.len() as u64
}
