use std::cell::OnceCell;
use std::ops::Range;
use std::path::PathBuf;

use object::{Object, ObjectSegment};

use super::frames::FrameTables;
use super::symbols::Symbols;
use crate::contents::Contents;

/// An ELF file. Its tables are read when they are first needed.
pub(crate) struct Binary {
    pub(crate) contents: Contents,
    pub(crate) machine: u16,
    pub(crate) build_id: Option<Vec<u8>>,
    /// The file offsets and the address of each executable segment.
    segments: Vec<(Range<u64>, u64)>,
    /// Where its separate debug file may be.
    pub(super) debug_paths: Vec<PathBuf>,
    debug: OnceCell<Option<Contents>>,
    pub(super) frames: OnceCell<FrameTables>,
    pub(super) symbols: OnceCell<Symbols>,
}

impl Binary {
    pub(super) fn parse(contents: Contents) -> Option<Self> {
        let elf = object::File::parse(&*contents).ok().filter(|elf| elf.is_little_endian())?;
        let machine = u16::from_le_bytes(*contents.get(18..)?.first_chunk()?);
        let build_id = elf.build_id().ok().flatten().map(<[u8]>::to_vec);
        let segments = elf.segments().filter(|segment| segment.permissions().executable()).map(|segment| {
            let offset = segment.file_range().0;
            (offset..offset.saturating_add(segment.size()), segment.address())
        });
        let segments = segments.collect();
        let (debug, frames, symbols) = Default::default();
        Some(Self { contents, machine, build_id, segments, debug_paths: Vec::new(), debug, frames, symbols })
    }

    /// The address that the file's own tables use for the code at this file offset.
    pub(crate) fn address_of(&self, offset: u64) -> Option<u64> {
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

    pub(crate) fn debug_file(&self) -> Option<&Contents> {
        self.debug.get_or_init(|| self.debug_paths.iter().find_map(|path| Contents::open(path).ok())).as_ref()
    }

    /// The file itself, then its debug file.
    pub(super) fn files(&self) -> impl Iterator<Item = object::File<'_>> {
        let debug = std::iter::once_with(|| self.debug_file()).flatten();
        [&self.contents].into_iter().chain(debug).filter_map(|contents| object::File::parse(&**contents).ok())
    }
}
