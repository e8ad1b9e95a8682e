//! Reads a jitdump, whole or as it grows.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;

use bytes::Bytes;
use jitdump_format::{Dump, Endian, Header};
use jitperf_target::{contents, procfs};

use super::growing::{GrowingDump, Progress};
use super::index::Indexer;
use super::logged::{Companions, Logged};
use super::{Change, CodeLog};
use crate::{Finding, Problem};

/// A finished dump with more loads and moves is refused.
const MAX_CHANGES: usize = 50_000_000;
/// About how many bytes the records of a small function take.
const SMALL_FUNCTION_SIZE: usize = 128;
/// Room for no more changes than this is reserved before they are read.
const MAX_RESERVED_CHANGES: usize = 1 << 19;
/// The most that is copied of a finished dump whose process is still running.
const MAX_COPY_SIZE: u64 = 8 << 30;

/// Where a finding about each of these fields of the header is placed.
const VERSION_OFFSET: u64 = 4;
const FLAGS_OFFSET: u64 = 32;

/// What a dump's functions share.
pub(super) struct DumpFile {
    pub(super) path: PathBuf,
    store: DumpStore,
    pub(super) header: Header,
    pub(super) endian: Endian,
    pub(super) machine: u16,
    /// How much too high the addresses of source lines are.
    pub(super) line_bias: AtomicU64,
}

#[derive(Clone)]
enum DumpStore {
    Whole(Bytes),
    Growing(GrowingDump),
}

/// A dump that has one function's records, and their offsets in that dump.
pub(super) struct RecordBytes {
    pub(super) dump: Bytes,
    pub(super) load: u64,
    pub(super) companions: Companions,
}

impl DumpFile {
    /// One function's records. Those of a growing dump are copied, since its process may overwrite them at any time.
    pub(super) fn records_of(&self, logged: &Logged) -> Option<RecordBytes> {
        match &self.store {
            DumpStore::Whole(bytes) => {
                Some(RecordBytes { dump: bytes.clone(), load: logged.load, companions: logged.companions() })
            }
            DumpStore::Growing(growing) => growing.copy_records(logged, self.endian),
        }
    }

    pub(super) fn is_big_endian(&self) -> bool {
        self.endian == Endian::Big
    }
}

/// Turns a jitdump's records into [`Change`]s.
pub struct DumpReader {
    path: PathBuf,
    store: DumpStore,
    /// The ELF machine to assume if the dump's header names none.
    machine: u16,
    /// This is `None` until the header has been read.
    indexer: Option<Indexer>,
    progress: Progress,
    /// After a failure, the dump is read no further.
    has_failed: bool,
    findings: Vec<Finding>,
}

impl DumpReader {
    /// Reads all that a dump holds now. `machine` is the ELF machine to assume if the header names none.
    pub fn whole(path: &Path, machine: u16) -> Result<(Self, Vec<Change>), Finding> {
        Self::whole_in(path, &open(path)?, machine)
    }

    /// Like [`DumpReader::whole`], for a file that is already open. `path` is only used in findings.
    pub fn whole_in(path: &Path, file: &File, machine: u16) -> Result<(Self, Vec<Change>), Finding> {
        let mut reader = Self::new(path, DumpStore::Whole(Self::contents_of(path, file)?), machine);
        let is_last = true;
        reader.read_header(is_last).map_err(|problem| Finding::new(path, 0, problem))?;
        let changes = reader.read(is_last);
        if changes.len() > MAX_CHANGES {
            return Err(Finding::new(path, reader.progress.position, Problem::TooManyLoads(MAX_CHANGES)));
        }
        Ok((reader, changes))
    }

    /// The changes in a dump that is in no file.
    pub fn changes_in(dump: Bytes, machine: u16) -> Vec<Change> {
        Self::new(Path::new("[code read from the process]"), DumpStore::Whole(dump), machine).read(true)
    }

    /// Follows the dump of a running process.
    pub fn growing(path: &Path, file: File, machine: u16) -> Self {
        Self::new(path, DumpStore::Growing(GrowingDump::new(file)), machine)
    }

    fn new(path: &Path, store: DumpStore, machine: u16) -> Self {
        Self {
            path: path.to_owned(),
            store,
            machine,
            indexer: None,
            progress: Progress { position: 0, is_behind: true },
            has_failed: false,
            findings: Vec::new(),
        }
    }

    /// The bytes of the dump at `path`, unparsed.
    pub fn contents(path: &Path) -> Result<Bytes, Finding> {
        Self::contents_of(path, &open(path)?)
    }

    fn contents_of(path: &Path, file: &File) -> Result<Bytes, Finding> {
        match map_or_copy(file) {
            Ok(bytes) if bytes.is_empty() => Err(Finding::new(path, 0, Problem::EmptyDump)),
            Ok(bytes) => Ok(bytes),
            Err(error) => Err(Finding::new(path, None, Problem::Unreadable(error))),
        }
    }

    /// The dump's header, once it has been read.
    pub fn header(&self) -> Option<Header> {
        Some(self.indexer.as_ref()?.file.header)
    }

    /// How many loads of machine code have been read.
    pub fn function_count(&self) -> u64 {
        self.indexer.as_ref().map_or(0, |indexer| indexer.function_count)
    }

    /// All of a dump that was read whole, or only the header of a growing dump.
    pub fn bytes(&self) -> Bytes {
        match &self.store {
            DumpStore::Whole(bytes) => bytes.clone(),
            DumpStore::Growing(growing) => growing.header.clone(),
        }
    }

    /// Makes the indexer if the dump has a header. A missing header is a problem only if `is_last`.
    fn read_header(&mut self, is_last: bool) -> Result<(), Problem> {
        if let DumpStore::Growing(growing) = &mut self.store {
            growing.read_header().map_err(Problem::Unreadable)?;
        }
        let bytes = self.bytes();
        let dump = match Dump::parse(&bytes) {
            Ok(dump) => dump,
            Err(_) if !is_last => return Ok(()),
            Err(_) if bytes.is_empty() => return Err(Problem::EmptyDump),
            Err(error) => return Err(Problem::NoHeader(error.kind)),
        };
        let header = *dump.header();
        if header.version > 1 {
            self.findings.push(Finding::new(&self.path, VERSION_OFFSET, Problem::Version(header.version)));
        }
        if header.flags & !Header::ARCH_TIMESTAMP != 0 {
            self.findings.push(Finding::new(&self.path, FLAGS_OFFSET, Problem::UnknownFlags(header.flags)));
        }
        let machine = match header.elf_mach as u16 {
            0 => self.machine,
            named => named,
        };
        self.progress.position = dump.first_record();
        self.indexer = Some(Indexer::new(DumpFile {
            path: self.path.clone(),
            store: self.store.clone(),
            header,
            endian: dump.endian(),
            machine,
            line_bias: AtomicU64::new(0),
        }));
        Ok(())
    }

    fn read_on(&mut self, is_last: bool) -> Result<(), Problem> {
        if self.indexer.is_none() {
            self.read_header(is_last)?;
        }
        let Some(indexer) = &mut self.indexer else { return Ok(()) };
        match &self.store {
            DumpStore::Growing(growing) => {
                growing.read_on(indexer, &mut self.progress, is_last).map_err(Problem::Unreadable)
            }
            DumpStore::Whole(bytes) => {
                let Ok(dump) = Dump::parse(bytes) else { return Ok(()) };
                // This guess saves copying the list as it grows. Room that stays unused takes no memory.
                indexer.reserve((bytes.len() / SMALL_FUNCTION_SIZE).min(MAX_RESERVED_CHANGES));
                for entry in dump.records() {
                    indexer.add(entry, 0);
                    if let Ok(entry) = entry
                        && indexer.len() > MAX_CHANGES
                    {
                        self.progress.position = entry.offset;
                        break;
                    }
                }
                Ok(())
            }
        }
    }
}

fn open(path: &Path) -> Result<File, Finding> {
    contents::open_regular(path).map_err(|error| Finding::new(path, None, Problem::Unreadable(error)))
}

/// Maps a dump, or copies it if its process is still running. That process may write another dump over it.
fn map_or_copy(file: &File) -> io::Result<Bytes> {
    let header = contents::copy_range(file, 0..Header::SIZE as u64)?;
    let is_running = |dump: Dump<'_>| procfs::is_running(dump.header().pid);
    if Dump::parse(&header).is_ok_and(is_running) {
        contents::copy(file, MAX_COPY_SIZE)
    } else {
        contents::of(file)
    }
}

impl CodeLog for DumpReader {
    fn path(&self) -> &Path {
        &self.path
    }

    fn read(&mut self, is_last: bool) -> Vec<Change> {
        if !self.has_failed
            && let Err(problem) = self.read_on(is_last)
        {
            self.findings.push(Finding::new(&self.path, self.progress.position, problem));
            self.has_failed = true;
            self.progress.is_behind = false;
        }
        self.indexer.as_mut().map_or_else(Vec::new, |indexer| indexer.take_changes(is_last))
    }

    fn is_behind(&self) -> bool {
        self.progress.is_behind
    }

    fn replayed_at(&self) -> Option<u64> {
        self.indexer.as_ref()?.replayed_at
    }

    fn pid(&self) -> Option<u32> {
        Some(self.header()?.pid)
    }

    fn take_findings(&mut self) -> Vec<Finding> {
        let mut findings = self.indexer.as_mut().map(Indexer::take_findings).unwrap_or_default();
        findings.append(&mut self.findings);
        findings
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
