//! Reads a jitdump, whole or as it grows.

use std::fs::File;
use std::io;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use bytes::Bytes;
use jitdump_format::{Dump, Endian, ErrorKind, Header};
use jitperf_target::contents;

use super::index::Indexer;
use super::logged::{Companions, Logged};
use super::{Change, CodeLog, MAX_CODE_SIZE};
use crate::{Finding, Problem};

/// A finished dump with more loads and moves is refused.
const MAX_CHANGES: usize = 50_000_000;
/// About how many bytes the records of a small function take.
const SMALL_FUNCTION: usize = 128;
/// Room for no more changes than this is reserved before they are read.
const MOST_RESERVED: usize = 1 << 19;
/// A growing dump is read in pieces between these sizes. Most looks find only the zeros that wait for records.
const FIRST_WINDOW: u64 = 1 << 10;
const USUAL_WINDOW: u64 = 1 << 20;
/// No record that can be used is larger. A growing dump is not read beyond one that claims to be.
const LARGEST_RECORD: u64 = 2 * MAX_CODE_SIZE as u64;
/// At its end, a dump may have this many zeros that were waiting for records. What lies beyond more is not read.
const MOST_ZEROS: u64 = 32 << 20;
/// The most that is copied of a finished dump whose process is still running.
const LARGEST_COPY: u64 = 8 << 30;

/// What a dump's functions share.
pub(super) struct DumpFile {
    pub(super) path: PathBuf,
    store: Store,
    pub(super) header: Header,
    pub(super) big_endian: bool,
    pub(super) machine: u16,
    /// How much too high the addresses of source lines are.
    pub(super) line_bias: AtomicU64,
}

#[derive(Clone)]
enum Store {
    Whole(Bytes),
    /// The file, and its header.
    Growing(Arc<File>, Bytes),
}

/// A dump that has one function's records, and their offsets in that dump.
pub(super) struct RecordBytes {
    pub(super) dump: Bytes,
    pub(super) load: u64,
    pub(super) companions: Companions,
}

impl DumpFile {
    /// Copies the records of a growing dump, since a running process may overwrite them at any time.
    pub(super) fn records_of(&self, logged: &Logged) -> Option<RecordBytes> {
        let companions = logged.companions();
        let (file, header) = match &self.store {
            Store::Whole(bytes) => {
                return Some(RecordBytes { dump: bytes.clone(), load: logged.load, companions });
            }
            Store::Growing(file, header) => (file, header),
        };
        let (mut bytes, file_size) = (header.to_vec(), file.metadata().ok()?.len());
        let mut copy = |offset: u64| {
            let size = *contents::copy_range(file, offset + 4..offset + 8).ok()?.first_chunk()?;
            let size = if self.big_endian { u32::from_be_bytes(size) } else { u32::from_le_bytes(size) };
            let (start, end) = (
                bytes.len() as u64,
                Some(offset + u64::from(size))
                    .filter(|&end| end <= file_size.min(offset + LARGEST_RECORD))?,
            );
            bytes.extend_from_slice(&contents::copy_range(file, offset..end).ok()?);
            NonZeroU64::new(start)
        };
        let [debug, inlines, unwind] =
            [companions.debug, companions.inlines, companions.unwind].map(|offset| copy(offset?.get()));
        let load = copy(logged.load)?.get();
        let companions = Companions { debug, inlines, unwind, ..companions };
        Some(RecordBytes { dump: bytes.into(), load, companions })
    }
}

pub struct DumpReader {
    path: PathBuf,
    store: Store,
    /// For functions whose dump names no CPU.
    machine: u16,
    /// It is there once the header is.
    indexer: Option<Indexer>,
    /// Where the first record that has not been read starts.
    position: u64,
    is_behind: bool,
    /// Whether it is read no further.
    has_failed: bool,
    findings: Vec<Finding>,
}

impl DumpReader {
    /// Reads a dump that is finished, or as far as it is.
    pub fn whole(path: &Path, machine: u16) -> Result<(Self, Vec<Change>), Finding> {
        Self::whole_in(path, &open(path)?, machine)
    }

    /// As [`DumpReader::whole`], for a file that is open. `path` is for findings.
    pub fn whole_in(path: &Path, file: &File, machine: u16) -> Result<(Self, Vec<Change>), Finding> {
        let mut reader = Self::new(path, Store::Whole(Self::contents_of(path, file)?), machine);
        reader.read_header(true).map_err(|problem| Finding::new(path, 0, problem))?;
        let changes = reader.read(true);
        if changes.len() > MAX_CHANGES {
            return Err(Finding::new(path, reader.position, Problem::TooManyLoads(MAX_CHANGES)));
        }
        Ok((reader, changes))
    }

    /// Follows the dump of a running process.
    pub fn growing(path: &Path, file: File, machine: u16) -> Self {
        Self::new(path, Store::Growing(Arc::new(file), Bytes::new()), machine)
    }

    fn new(path: &Path, store: Store, machine: u16) -> Self {
        let path = path.to_owned();
        Self {
            path,
            store,
            machine,
            indexer: None,
            position: 0,
            is_behind: true,
            has_failed: false,
            findings: Vec::new(),
        }
    }

    pub fn contents(path: &Path) -> Result<Bytes, Finding> {
        Self::contents_of(path, &open(path)?)
    }

    /// A process that is still running may add to its dump, or write another over it. So that one is copied.
    fn contents_of(path: &Path, file: &File) -> Result<Bytes, Finding> {
        let read = || {
            let header = contents::copy_range(file, 0..Header::SIZE as u64)?;
            let is_running = |dump: Dump<'_>| Path::new(&format!("/proc/{}", dump.header().pid)).exists();
            if Dump::parse(&header).is_ok_and(is_running) {
                contents::copy(file, LARGEST_COPY)
            } else {
                contents::of(file)
            }
        };
        match read() {
            Ok(bytes) if bytes.is_empty() => Err(Finding::new(path, 0, Problem::EmptyDump)),
            read => read.map_err(|error| Finding::new(path, None, Problem::Unreadable(error))),
        }
    }

    pub fn header(&self) -> Option<Header> {
        Some(self.indexer.as_ref()?.file.header)
    }

    /// How many loads of machine code have been read.
    pub fn function_count(&self) -> u64 {
        self.indexer.as_ref().map_or(0, |indexer| indexer.function_count)
    }

    /// All of a dump that was read whole.
    pub fn bytes(&self) -> Bytes {
        let (Store::Whole(bytes) | Store::Growing(_, bytes)) = &self.store;
        bytes.clone()
    }

    fn read_header(&mut self, is_last: bool) -> Result<(), Problem> {
        if let Store::Growing(file, header) = &mut self.store {
            let start = contents::copy_range(file, 0..FIRST_WINDOW).map_err(Problem::Unreadable)?;
            let first_record = Dump::parse(&start).map_or(start.len(), |dump| dump.first_record() as usize);
            *header = start.slice(..first_record);
        }
        let bytes = self.bytes();
        let dump = match Dump::parse(&bytes) {
            Ok(dump) => dump,
            Err(_) if !is_last => return Ok(()),
            Err(_) if bytes.is_empty() => return Err(Problem::EmptyDump),
            Err(error) => return Err(Problem::NoHeader(error.kind)),
        };
        let header = *dump.header();
        let version = (header.version > 1).then_some((4, Problem::Version(header.version)));
        let flags = (header.flags & !Header::ARCH_TIMESTAMP != 0)
            .then_some((32, Problem::UnknownFlags(header.flags)));
        let oddities = version.into_iter().chain(flags);
        self.findings.extend(oddities.map(|(offset, problem)| Finding::new(&self.path, offset, problem)));
        self.position = dump.first_record();
        self.indexer = Some(Indexer::new(DumpFile {
            path: self.path.clone(),
            store: self.store.clone(),
            header,
            big_endian: dump.endian() == Endian::Big,
            machine: Some(header.elf_mach as u16).filter(|&machine| machine != 0).unwrap_or(self.machine),
            line_bias: AtomicU64::new(0),
        }));
        Ok(())
    }

    fn read_on(&mut self, is_last: bool) -> io::Result<()> {
        let Some(indexer) = &mut self.indexer else { return Ok(()) };
        let (file, header) = match &self.store {
            Store::Whole(bytes) => {
                let Ok(dump) = Dump::parse(bytes) else { return Ok(()) };
                // This guess saves copying the list as it grows. Room that stays unused takes no memory.
                indexer.reserve((bytes.len() / SMALL_FUNCTION).min(MOST_RESERVED));
                for entry in dump.records() {
                    indexer.add(entry, 0);
                    if let (Ok(entry), true) = (entry, indexer.len() > MAX_CHANGES) {
                        self.position = entry.offset;
                        break;
                    }
                }
                return Ok(());
            }
            Store::Growing(file, header) => (file, header),
        };
        let mut size = FIRST_WINDOW;
        loop {
            let window = contents::copy_range(file, self.position..self.position + size)?;
            let (has_end, start) = ((window.len() as u64) < size, self.position);
            let is_all_zeros = size >= MOST_ZEROS && window[window.len() / 2..].iter().all(|&byte| byte == 0);
            let has_end = has_end || (is_last && is_all_zeros);
            let is_final = is_last && has_end;
            let finished =
                if is_final { &window } else { finished_records(&window, indexer.file.big_endian) };
            let (bytes, shift) = ([&**header, finished].concat(), start - header.len() as u64);
            for entry in Dump::parse(&bytes).iter().flat_map(Dump::records) {
                let end = match entry {
                    Ok(entry) => entry.offset + u64::from(entry.size),
                    Err(error) if is_final || is_damage(&error, &bytes) => error.offset + error.skipped,
                    Err(_) => break,
                };
                indexer.add(entry, shift);
                self.position = end + shift;
            }
            let rest = &window[(self.position - start) as usize..];
            // A writer that maps its dump stores a group's size last, and until then it is 0.
            let is_at_zeros = rest.get(4..8) == Some(&[0; 4]) && !is_last;
            let has_more = finished.len() < window.len() && self.position > start && !is_at_zeros;
            if (has_end && !has_more) || is_at_zeros {
                self.is_behind = !is_at_zeros && (!rest.is_empty() || self.position == header.len() as u64);
                return Ok(());
            }
            size = if self.position == start { 2 * size } else { USUAL_WINDOW.min(8 * size) };
            if size > LARGEST_RECORD {
                let text = format!("a record has more than the limit of {} MiB", LARGEST_RECORD >> 20);
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, text));
            }
        }
    }
}

fn open(path: &Path) -> Result<File, Finding> {
    contents::open_regular(path).map_err(|error| Finding::new(path, None, Problem::Unreadable(error)))
}

/// Leaves out a last record that is cut off or not yet committed. It would make the one before it look torn,
/// and bytes inside it could pass for the next record.
fn finished_records(window: &[u8], big_endian: bool) -> &[u8] {
    const PREFIX: usize = 16;
    /// A larger size is more likely what a real tear has left.
    const PLAUSIBLE: usize = 16 << 20;
    let mut end = 0;
    loop {
        let size = window.get(end + 4..).and_then(<[u8]>::first_chunk);
        match size.map_or(0, |&it| if big_endian { u32::from_be_bytes(it) } else { u32::from_le_bytes(it) })
            as usize
        {
            size @ PREFIX.. if size <= window.len() - end => end += size,
            0 | PREFIX..PLAUSIBLE => return &window[..end],
            _ => return window,
        }
    }
}

/// Whether more bytes would not mend it, because whole records follow.
fn is_damage(error: &jitdump_format::Error, bytes: &[u8]) -> bool {
    let is_uncommitted = bytes[error.offset as usize..].get(4..8) == Some(&[0; 4]);
    error.kind != ErrorKind::Truncated && !is_uncommitted && error.offset + error.skipped < bytes.len() as u64
}

impl CodeLog for DumpReader {
    fn path(&self) -> &Path {
        &self.path
    }

    fn read(&mut self, is_last: bool) -> Vec<Change> {
        if !self.has_failed {
            let header = if self.indexer.is_none() { self.read_header(is_last) } else { Ok(()) };
            if let Err(problem) = header.and_then(|()| self.read_on(is_last).map_err(Problem::Unreadable)) {
                self.findings.push(Finding::new(&self.path, self.position, problem));
                self.has_failed = true;
                self.is_behind = false;
            }
        }
        self.indexer.as_mut().map_or_else(Vec::new, |indexer| indexer.take_changes(is_last))
    }

    fn is_behind(&self) -> bool {
        self.is_behind
    }

    fn replayed_at(&self) -> Option<u64> {
        self.indexer.as_ref()?.replayed_at
    }

    fn pid(&self) -> Option<u32> {
        Some(self.header()?.pid)
    }

    fn take_findings(&mut self) -> Vec<Finding> {
        let of_records = self.indexer.as_mut().map(Indexer::take_findings).unwrap_or_default();
        of_records.into_iter().chain(self.findings.drain(..)).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use jitdump_format::{Load, Writer};

    use super::*;

    #[test]
    fn a_record_that_is_still_being_written_does_not_tear_the_one_before() {
        let mut decoy = Vec::new();
        Writer::new(&mut decoy, Endian::NATIVE).unmapped(1, 0x1000, 0x1000);
        decoy.extend([0x90; 8]);
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes, Endian::NATIVE);
        writer.header(&Header::new(62, 1, 1));
        for code_addr in [0x1000, 0x2000] {
            writer.load(
                2,
                &Load { pid: 1, tid: 1, vma: code_addr, code_addr, code_index: 0, name: b"f", code: &decoy },
            );
        }
        for cut in Header::SIZE..bytes.len() {
            let mut file = tempfile::tempfile().unwrap();
            let mut reader = DumpReader::growing(Path::new("a"), file.try_clone().unwrap(), 62);
            let mut read = |part, is_last| file.write_all(part).map(|()| reader.read(is_last).len()).unwrap();
            assert_eq!(read(&bytes[..cut], false) + read(&bytes[cut..], true), 2, "{cut}");
            assert!(reader.take_findings().is_empty(), "{cut}");
        }
    }
}
