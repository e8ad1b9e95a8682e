//! One jitdump, open and indexed.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use jitdump_format::{Dump, Endian, Header, Load, Record};
use jitperf_genelf::Target;

use super::Placement;
use super::index::{Index, Logged};
use super::inherited::StrayMove;
use crate::contents::Contents;
use crate::error::{InFile, Result};
use crate::text::printable_bytes;
use crate::{Error, Finding};

pub(crate) struct DumpFile {
    pub(crate) path: PathBuf,
    pub(crate) contents: Contents,
    pub(crate) header: Header,
    pub(super) big_endian: bool,
    pub(super) machine: u16,
    pub(super) functions: Vec<Logged>,
    /// How much too high the addresses of source lines are.
    pub(super) line_bias: u64,
    /// In the order of the file, with the dump's own times.
    pub(super) placements: Vec<Placement>,
    pub(super) stray_moves: Vec<StrayMove>,
    pub(crate) findings: Vec<Finding>,
}

impl DumpFile {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let contents = Self::read(path)?;
        let dump = Dump::parse(&contents).map_err(|error| Error::at(path, error.offset, error.kind))?;
        let (header, big_endian) = (*dump.header(), dump.endian() == Endian::Big);
        let Index { functions, placements, stray_moves, mut findings } = Index::of(&dump, path)?;
        findings.extend(header_findings(&header, path));
        let (path, machine) = (path.to_owned(), header.elf_mach as u16);
        let mut dump = Self {
            path,
            contents,
            header,
            big_endian,
            machine,
            functions,
            line_bias: 0,
            placements,
            stray_moves,
            findings,
        };
        dump.inspect_lines();
        Ok(dump)
    }

    /// A writer that maps its dump trims it at exit, and reading a mapping past the new end is fatal.
    /// So the dump of a process that may still be running is copied.
    pub(crate) fn read(path: &Path) -> Result<Contents> {
        let contents = Contents::open(path).in_file(path)?;
        let mut header = [0; Header::SIZE];
        File::open(path).and_then(|mut file| file.read(&mut header)).in_file(path)?;
        let is_running = |dump: Dump<'_>| Path::new(&format!("/proc/{}", dump.header().pid)).exists();
        if contents.is_empty() {
            Err(Error::at(path, 0, "the dump is empty"))
        } else if Dump::parse(&header).is_ok_and(is_running) {
            fs::read(path).map(Contents::Copied).in_file(path)
        } else {
            Ok(contents)
        }
    }

    /// The time of each load and move.
    pub(super) fn times(&mut self) -> impl Iterator<Item = &mut u64> {
        let loads = self.placements.iter_mut().map(|placement| &mut placement.time);
        loads.chain(self.stray_moves.iter_mut().map(|stray| &mut stray.time))
    }

    pub(crate) fn function_count(&self) -> u32 {
        self.functions.len() as u32
    }

    pub(crate) fn target(&self) -> Target {
        Target::new(self.machine, self.big_endian)
    }

    pub(super) fn record(&self, offset: u64) -> Option<Record<'_>> {
        Some(Dump::parse(&self.contents).ok()?.record_at(offset)?.record)
    }

    pub(crate) fn load(&self, function: u32) -> Option<Load<'_>> {
        match self.record(self.functions[function as usize].load)? {
            Record::Load(load) => Some(load),
            _ => None,
        }
    }

    pub(crate) fn load_offset(&self, function: u32) -> u64 {
        self.functions[function as usize].load
    }

    pub(crate) fn name(&self, function: u32) -> Cow<'_, str> {
        printable_bytes(
            self.load(function).map(|load| load.name).filter(|name| !name.is_empty()).unwrap_or(b"[unnamed]"),
        )
    }
}

fn header_findings(header: &Header, path: &Path) -> impl Iterator<Item = Finding> {
    const REMEDY: &str = "none is needed for jitperf; `perf inject --jit` would refuse this dump";
    let version = (header.version > 1).then(|| {
        Finding::quirk(path, format!("the header gives version {}, not 1", header.version), REMEDY).at(4)
    });
    let flags = (header.flags & !Header::ARCH_TIMESTAMP != 0).then(|| {
        Finding::quirk(path, format!("the header has unknown flags: {:#x}", header.flags), REMEDY).at(32)
    });
    version.into_iter().chain(flags)
}
