use std::borrow::Cow;
use std::cell::OnceCell;
use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use bytes::Bytes;
use jitperf_unwind::{Arch, Rule};
use object::{Object, ObjectSegment};

use super::DebugFile;
use super::debug_file::DebugSearch;
use super::frames::FrameTables;
use super::lines::Dwarf;
use super::symbols::Symbols;
use crate::text::demangle;
use crate::{Detail, Module, ModuleId, Symbol};

/// An ELF file. Its tables are read when they are first needed.
pub struct Binary {
    id: ModuleId,
    pub contents: Bytes,
    pub machine: u16,
    pub build_id: Option<Vec<u8>>,
    /// Whether jitperf or perf made it for JIT code.
    pub is_generated: bool,
    /// The file offsets and the address of each executable segment.
    segments: Vec<(Range<u64>, u64)>,
    origin: Origin,
    pub(super) debug_search: DebugSearch,
    pub(super) debug: OnceCell<Option<DebugFile>>,
    pub(super) frames: OnceCell<FrameTables>,
    pub(super) symbols: OnceCell<Symbols>,
    pub(super) dwarf: OnceCell<Option<Dwarf>>,
}

enum Origin {
    /// Memory, or a file of a finished recording.
    Settled,
    /// A file that someone may overwrite while it is in use.
    Open { file: File, version: Option<Version>, is_copied: bool },
}

/// A size and a time of change.
type Version = (u64, i64, i64);

fn version(metadata: &Metadata) -> Version {
    (metadata.len(), metadata.mtime(), metadata.mtime_nsec())
}

impl Binary {
    pub fn parse(contents: Bytes) -> Option<Self> {
        let elf = object::File::parse(&*contents).ok().filter(|elf| elf.is_little_endian())?;
        let machine = u16::from_le_bytes(*contents.get(18..)?.first_chunk()?);
        let build_id = elf.build_id().ok().flatten().map(<[u8]>::to_vec);
        let segments = elf.segments().filter(|segment| segment.permissions().executable()).map(|segment| {
            let offset = segment.file_range().0;
            (offset..offset.saturating_add(segment.size()), segment.address())
        });
        let segments = segments.collect();
        let (debug_search, debug, frames, symbols, dwarf) = Default::default();
        Some(Self {
            id: ModuleId::fresh(),
            contents,
            machine,
            build_id,
            is_generated: false,
            segments,
            origin: Origin::Settled,
            debug_search,
            debug,
            frames,
            symbols,
            dwarf,
        })
    }

    /// Says which open file the contents came from, and whether they are a copy of it or a mapping.
    #[must_use]
    pub fn in_file(self, file: File, is_copied: bool) -> Self {
        let version = file.metadata().ok().as_ref().map(version);
        Self { origin: Origin::Open { file, version, is_copied }, ..self }
    }

    fn is_overwritten(&self) -> bool {
        matches!(&self.origin, Origin::Open { file, version: then, .. } if file.metadata().ok().as_ref().map(version) != *then)
    }

    /// Whether `contents` may be read. A mapping of a file that has been overwritten would mislead.
    pub fn is_readable(&self) -> bool {
        matches!(self.origin, Origin::Open { is_copied: true, .. }) || !self.is_overwritten()
    }

    /// Whether the file with this metadata is the one that was opened, and still as it was.
    pub fn is_file(&self, other: &Metadata) -> bool {
        let Origin::Open { file, version: then, .. } = &self.origin else { return false };
        let is_same = |own: Metadata| (own.dev(), own.ino()) == (other.dev(), other.ino());
        file.metadata().is_ok_and(is_same) && *then == Some(version(other))
    }

    /// The address that the file's own tables use for the code at this file offset.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let (offsets, address) = self.segments.iter().find(|(offsets, _)| offsets.contains(&offset))?;
        Some(address.wrapping_add(offset - offsets.start))
    }

    /// The code from an address to the end of its segment.
    pub(super) fn code_from(&self, address: u64) -> &[u8] {
        let code = self.segments.iter().rev().find_map(|(offsets, start)| {
            let offset = offsets
                .start
                .checked_add(address.checked_sub(*start)?)
                .filter(|offset| offsets.contains(offset))?;
            self.contents.get(offset as usize..self.contents.len().min(offsets.end as usize))
        });
        code.unwrap_or_default()
    }

    pub(super) fn plain_name(&self, name: &str) -> Arc<str> {
        // A native symbol may carry its version after an `@`.
        demangle(if self.is_generated { name } else { name.split('@').next().unwrap_or(name) }).into()
    }

    /// The file itself, then its debug file.
    pub(super) fn files(&self) -> impl Iterator<Item = object::File<'_>> {
        let debug = std::iter::once_with(|| self.debug_file()).flatten().map(|debug| &debug.contents);
        [&self.contents].into_iter().chain(debug).filter_map(|contents| object::File::parse(&**contents).ok())
    }
}

impl Module for Binary {
    fn id(&self) -> ModuleId {
        self.id
    }

    fn rule_at(&self, arch: &Arch, address: u64) -> Option<Rule> {
        (self.machine == arch.cpu.elf_machine() && self.is_readable()).then(|| self.rule(arch, address))?
    }

    fn frames_at(&self, address: u64, detail: Detail) -> Vec<Symbol> {
        if !self.is_readable() {
            return vec![Symbol::default()];
        }
        let mut frames =
            if detail == Detail::Frugal { Vec::new() } else { self.source_frames_at(address, detail) };
        let own = frames.pop().unwrap_or_default();
        frames.push(Symbol { function: self.function_at(address).map(|name| self.plain_name(&name)), ..own });
        frames
    }

    fn raw_name_at(&self, address: u64) -> Option<Cow<'_, str>> {
        self.is_readable().then(|| self.function_at(address))?
    }

    fn code_before(&self, address: u64) -> Option<&[u8]> {
        const LONGEST_CALL: u64 = 8;
        let code = self.is_readable().then(|| self.code_from(address.saturating_sub(LONGEST_CALL)))?;
        code.get(..LONGEST_CALL as usize)
    }

    fn code_around(&self, address: u64) -> Option<(u64, &[u8])> {
        let bounds = || self.sized_function_at(address).or_else(|| self.fde_around(address));
        let function = self.is_readable().then(bounds)??;
        Some((
            function.start,
            self.code_from(function.start).get(..(function.end - function.start) as usize)?,
        ))
    }
}
