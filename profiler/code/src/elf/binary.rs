//! An ELF file as a [`Module`].

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use bytes::Bytes;
use jitperf_genelf::origins;
use jitperf_unwind::{Arch, Rule};
use object::{Object, ObjectSection, ObjectSegment};

use super::DebugFile;
use super::debug_file::DebugSearch;
use super::embedded::EmbeddedBinary;
use super::frames::FrameTables;
use super::go_table::GoTable;
use super::lines::DebugInfo;
use super::symbols::SymbolIndex;
use crate::text::demangle;
use crate::{Detail, Module, ModuleId, Symbol};

/// An ELF file. Its tables are read when they are first needed.
pub struct Binary {
    id: ModuleId,
    /// The whole file. Ask [`Binary::is_readable`] before reading it.
    pub contents: Bytes,
    /// The header's `e_machine`.
    pub machine: u16,
    /// The contents of the GNU build id note.
    pub build_id: Option<Vec<u8>>,
    /// Whether jitperf or perf made the file for JIT code.
    pub is_generated: bool,
    segments: Vec<CodeSegment>,
    backing: Backing,
    pub(super) debug_search: DebugSearch,
    pub(super) debug: OnceCell<Option<DebugFile>>,
    pub(super) mini_debug_info: OnceCell<Vec<u8>>,
    pub(super) go_table: OnceCell<Option<GoTable>>,
    pub(super) embedded: OnceCell<Vec<EmbeddedBinary>>,
    pub(super) frames: OnceCell<FrameTables>,
    pub(super) symbols: OnceCell<SymbolIndex>,
    pub(super) dwarf: OnceCell<Option<DebugInfo>>,
    pub(super) code_pointers: OnceCell<Vec<u64>>,
}

/// An executable segment.
struct CodeSegment {
    offsets: Range<u64>,
    address: u64,
}

/// Where a binary's contents come from.
#[derive(Clone)]
enum Backing {
    /// Memory, or a file of a finished recording.
    Stable,
    /// A file that someone may overwrite while it is in use. `version` is the version that was opened.
    Open { file: Arc<File>, version: Option<FileVersion>, is_copied: bool },
}

/// What changes when a file is overwritten.
#[derive(Clone, Copy, PartialEq)]
struct FileVersion {
    size: u64,
    modified_seconds: i64,
    modified_nanoseconds: i64,
}

impl FileVersion {
    fn of(metadata: &Metadata) -> Self {
        Self {
            size: metadata.len(),
            modified_seconds: metadata.mtime(),
            modified_nanoseconds: metadata.mtime_nsec(),
        }
    }

    fn of_file(file: &File) -> Option<Self> {
        Some(Self::of(&file.metadata().ok()?))
    }
}

impl Binary {
    /// Returns `None` unless `contents` are a little-endian ELF file.
    pub fn parse(contents: Bytes) -> Option<Self> {
        const E_MACHINE_OFFSET: usize = 18;
        let elf = object::File::parse(&*contents).ok().filter(|elf| elf.is_little_endian())?;
        let machine = u16::from_le_bytes(*contents.get(E_MACHINE_OFFSET..)?.first_chunk()?);
        let build_id = elf.build_id().ok().flatten().map(<[u8]>::to_vec);
        let mut segments = Vec::new();
        for segment in elf.segments().filter(|segment| segment.permissions().executable()) {
            let (offset, _) = segment.file_range();
            let offsets = offset..offset.saturating_add(segment.size());
            segments.push(CodeSegment { offsets, address: segment.address() });
        }
        Some(Self {
            id: ModuleId::fresh(),
            contents,
            machine,
            build_id,
            is_generated: false,
            segments,
            backing: Backing::Stable,
            debug_search: DebugSearch::default(),
            debug: OnceCell::new(),
            mini_debug_info: OnceCell::new(),
            go_table: OnceCell::new(),
            embedded: OnceCell::new(),
            frames: OnceCell::new(),
            symbols: OnceCell::new(),
            dwarf: OnceCell::new(),
            code_pointers: OnceCell::new(),
        })
    }

    /// Notes which open file the contents came from, and whether they are a copy of the file or a mapping.
    #[must_use]
    pub fn in_file(self, file: File, is_copied: bool) -> Self {
        let version = FileVersion::of_file(&file);
        Self { backing: Backing::Open { file: Arc::new(file), version, is_copied }, ..self }
    }

    /// The ELF file that starts at an offset within this one, if there is one.
    pub(super) fn nested_at(&self, offset: usize) -> Option<Self> {
        Some(Self { backing: self.backing.clone(), ..Self::parse(self.contents.slice(offset..))? })
    }

    /// Whether `contents` may be read. A mapping of a file that has been overwritten would mislead.
    pub fn is_readable(&self) -> bool {
        match &self.backing {
            Backing::Stable | Backing::Open { is_copied: true, .. } => true,
            Backing::Open { file, version, .. } => FileVersion::of_file(file) == *version,
        }
    }

    /// Whether the file with this metadata is the file that was opened, and has not changed since.
    pub fn is_file(&self, other: &Metadata) -> bool {
        let Backing::Open { file, version, .. } = &self.backing else { return false };
        let is_same_inode = |own: Metadata| own.dev() == other.dev() && own.ino() == other.ino();
        file.metadata().is_ok_and(is_same_inode) && *version == Some(FileVersion::of(other))
    }

    /// The address that the file's own tables use for the code at this file offset.
    pub(super) fn address_of(&self, offset: u64) -> Option<u64> {
        let segment = self.segments.iter().find(|segment| segment.offsets.contains(&offset))?;
        Some(segment.address.wrapping_add(offset - segment.offsets.start))
    }

    /// In a file that jitperf has made, the address at which the function ran that starts at `start`.
    pub fn origin_of(&self, start: u64) -> Option<u64> {
        let file = object::File::parse(&*self.contents).ok()?;
        origins::find(file.section_by_name(origins::SECTION)?.data().ok()?, start)
    }

    /// The code from an address to the end of its segment. It is empty if no segment has the address.
    pub(super) fn code_from(&self, address: u64) -> &[u8] {
        let code_in = |segment: &CodeSegment| {
            let offset = segment.offsets.start.checked_add(address.checked_sub(segment.address)?)?;
            if !segment.offsets.contains(&offset) {
                return None;
            }
            let end = self.contents.len().min(segment.offsets.end as usize);
            self.contents.get(offset as usize..end)
        };
        self.segments.iter().rev().find_map(code_in).unwrap_or_default()
    }

    /// The code at these addresses, if the file has all of it.
    pub(super) fn code_at(&self, addresses: &Range<u64>) -> Option<&[u8]> {
        self.code_from(addresses.start).get(..(addresses.end - addresses.start) as usize)
    }

    /// A symbol's name, demangled and without its version.
    pub(super) fn plain_name(&self, name: &str) -> Arc<str> {
        // A native symbol may carry its version after an `@`.
        demangle(if self.is_generated { name } else { name.split('@').next().unwrap_or(name) }).into()
    }
}

impl Module for Binary {
    fn id(&self) -> ModuleId {
        self.id
    }

    fn rule_at(&self, arch: &Arch, address: u64) -> Option<Rule> {
        if self.machine != arch.cpu.elf_machine() || !self.is_readable() {
            return None;
        }
        self.rule(arch, address)
    }

    fn frames_at(&self, address: u64, detail: Detail) -> Vec<Symbol> {
        if !self.is_readable() {
            return vec![Symbol::default()];
        }
        let mut frames =
            if detail == Detail::Frugal { Vec::new() } else { self.source_frames_at(address, detail) };
        if frames.is_empty()
            && detail == Detail::Lines
            && let Some(source) = self.go_table().and_then(|table| table.line_at(address))
        {
            frames.push(Symbol { source: Some(source), ..Symbol::default() });
        }
        // The outermost frame takes its name from the symbol table, and only its source line from the DWARF.
        let outermost = frames.pop().unwrap_or_default();
        frames.push(Symbol {
            function: self.function_at(address).map(|name| self.plain_name(&name)),
            ..outermost
        });
        frames
    }

    fn raw_name_at(&self, address: u64) -> Option<Cow<'_, str>> {
        if self.is_readable() { self.function_at(address) } else { None }
    }

    fn code_before(&self, address: u64) -> Option<&[u8]> {
        const LONGEST_CALL: u64 = 8;
        if !self.is_readable() {
            return None;
        }
        self.code_from(address.saturating_sub(LONGEST_CALL)).get(..LONGEST_CALL as usize)
    }

    fn code_around(&self, address: u64) -> Option<(u64, &[u8])> {
        if !self.is_readable() {
            return None;
        }
        let function = self.sized_function_at(address).or_else(|| self.fde_around(address))?;
        Some((function.start, self.code_at(&function)?))
    }
}
