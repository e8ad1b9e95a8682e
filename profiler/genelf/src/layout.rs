//! Where the parts of a file lie, and the segments that say so.

use std::ops::Range;

use object::elf::{self, ProgramFlags, ProgramType};
use object::write::elf::ProgramHeader;

use crate::MAX_SPAN;
use crate::tables::UnwindTables;

const PAGE: u64 = 0x1000;
/// The code is at the same offset in every file. Hotspot tells files apart by a mapping's start less its
/// offset, which thus differs whenever the start does.
pub(crate) const CODE_OFFSET: u64 = 0x200;

/// How a file is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LayoutStyle {
    /// A compact shared object in which each address equals its file offset.
    Ordinary,
    /// As `Ordinary`, but only the code is allocated. Loaded into a debugger, the other sections would hide the
    /// functions that lie around this code.
    OnlyCodeAllocated,
    /// For perf's own unwinders, when other code is packed around this code.
    ///
    /// libdw starts a module at its mapping's start less its offset, so an empty first segment lets the
    /// code be mapped at offset 0. libunwind reads the tables through a mapping, so they get an address
    /// of their own. The result breaks ELF's rule that segments ascend.
    Detached {
        /// How far above the start of the code the tables will be mapped.
        tables_distance: u64,
    },
}

/// The addresses and offsets of one file.
pub(crate) struct FileLayout {
    pub(crate) is_detached: bool,
    pub(crate) allocates_only_code: bool,
    pub(crate) code_address: u64,
    pub(crate) code_size: u64,
    pub(crate) tables_offset: u64,
    pub(crate) tables_address: u64,
}

impl LayoutStyle {
    /// The file offset of the tables that follow code of this size.
    pub const fn tables_offset(code_size: u64) -> u64 {
        (CODE_OFFSET + code_size).next_multiple_of(16)
    }

    /// `None` if the code or its tables would reach beyond [`MAX_SPAN`].
    pub(crate) fn for_code(self, code_size: u64) -> Option<FileLayout> {
        if code_size > MAX_SPAN {
            return None;
        }
        let tables_offset = Self::tables_offset(code_size);
        let (code_address, tables_address) = match self {
            Self::Ordinary | Self::OnlyCodeAllocated => (CODE_OFFSET, tables_offset),
            Self::Detached { tables_distance } if tables_distance <= MAX_SPAN => {
                (PAGE, PAGE + tables_distance)
            }
            Self::Detached { .. } => return None,
        };
        Some(FileLayout {
            is_detached: matches!(self, Self::Detached { .. }),
            allocates_only_code: self == Self::OnlyCodeAllocated,
            code_address,
            code_size,
            tables_offset,
            tables_address,
        })
    }
}

impl FileLayout {
    /// The program headers. `note` is the place of the build id's note in the file.
    pub(crate) fn segments(&self, note: Range<u64>, tables: Option<&UnwindTables>) -> Vec<ProgramHeader> {
        let align = if self.is_detached { 1 } else { PAGE };
        let executable = elf::PF_R | elf::PF_X;
        let code = segment(elf::PT_LOAD, executable, CODE_OFFSET, self.code_address, self.code_size, align);
        let note_segment = segment(elf::PT_NOTE, elf::PF_R, note.start, note.start, note.end - note.start, 4);
        if self.allocates_only_code {
            return vec![code, note_segment];
        }
        let at_tables = |kind, size, align| {
            segment(kind, elf::PF_R, self.tables_offset, self.tables_address, size, align)
        };
        let load_tables = tables.map(|tables| at_tables(elf::PT_LOAD, tables.size(), align));

        let mut segments = Vec::new();
        if self.is_detached {
            segments.push(ProgramHeader { p_offset: 0, p_filesz: 0, ..code.clone() });
            segments.extend(load_tables);
            // libdw ends a module where its last segment ends, so the code must come last.
            segments.push(code);
        } else {
            segments.push(segment(elf::PT_LOAD, elf::PF_R, 0, 0, note.end, align));
            segments.push(code);
            segments.extend(load_tables);
        }
        segments.push(note_segment);
        if let Some(tables) = tables {
            segments.push(at_tables(elf::PT_GNU_EH_FRAME, tables.header.len() as u64, 4));
        }
        segments
    }
}

fn segment(
    p_type: ProgramType,
    p_flags: ProgramFlags,
    offset: u64,
    address: u64,
    size: u64,
    align: u64,
) -> ProgramHeader {
    ProgramHeader {
        p_type,
        p_flags,
        p_offset: offset,
        p_vaddr: address,
        p_paddr: address,
        p_filesz: size,
        p_memsz: size,
        p_align: align,
    }
}
