//! Writes an image, which is an ELF file that holds JIT functions.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use jitperf_cfi::Rules;
use jitperf_code::text::hex;
use jitperf_code::{ElfParts, JitFunction};
use jitperf_engine::mapped_file::INTERPRETED_IMAGE_PREFIX;
use jitperf_genelf::{Elf, LayoutStyle};
use jitperf_profile::{Error, Result};

use crate::directory::ImageDirectory;
use crate::keep_stacks;

/// An image that has been written.
pub(crate) struct Image {
    pub(crate) path: PathBuf,
    pub(crate) build_id: [u8; 20],
    /// The file offset to give in a mapping that starts with the code.
    pub(crate) code_offset: u64,
    /// The bytes from the start of the first function to the end of the last.
    pub(crate) code_size: u64,
    /// Only with `--keep-stacks`.
    pub(crate) tables: Option<MappedTables>,
}

/// Unwind tables that get a mapping of their own.
pub(crate) struct MappedTables {
    pub(crate) address: u64,
    pub(crate) in_file: Range<u64>,
}

/// A function in an image.
pub(crate) struct Member {
    pub(crate) function: Arc<JitFunction>,
    /// The address that the function has in the converted recording.
    pub(crate) address: u64,
    /// Where the function starts in the image's code.
    pub(crate) offset: u64,
}

impl Member {
    /// Where the function ends in the image's code.
    pub(crate) fn end_offset(&self) -> u64 {
        self.offset + u64::from(self.function.size)
    }
}

/// How an image will be mapped.
#[derive(Clone, Copy)]
pub(crate) enum ImageKind {
    InPlace,
    /// In place, and with the unwind tables at this address.
    InPlaceWithTables(u64),
    Synthetic,
    /// Not by a recording. A user may load it into a debugger, beside the files of its neighbours.
    Exported,
}

/// Whether an image holds the functions' code and unwind rules. It always has their names and lines.
#[derive(Clone, Copy)]
pub(crate) enum MachineCode {
    Included,
    /// Zeros stand for the code, since they take no room on the disk.
    Omitted,
}

/// An image that is still to be written.
pub(crate) struct ImagePlan {
    /// At least one, in ascending order of offset.
    pub(crate) members: Vec<Member>,
    pub(crate) kind: ImageKind,
}

impl ImagePlan {
    pub(crate) fn code_size(&self) -> u64 {
        self.members.last().map_or(0, Member::end_offset)
    }

    pub(crate) fn build(&self, machine_code: MachineCode) -> Result<Elf, jitperf_genelf::Error> {
        let first = &self.members[0];
        let layout = match self.kind {
            ImageKind::InPlaceWithTables(tables) => {
                LayoutStyle::Detached { tables_distance: tables - first.address }
            }
            ImageKind::InPlace | ImageKind::Synthetic => LayoutStyle::Ordinary,
            ImageKind::Exported => LayoutStyle::OnlyCodeAllocated,
        };
        let mut parts = Vec::with_capacity(self.members.len());
        for member in &self.members {
            parts.push(parts_of(&member.function, layout, machine_code));
        }
        let functions: Vec<_> = parts
            .iter()
            .zip(&self.members)
            .map(|(parts, member)| parts.at(member.offset).origin(self.origin_of(member)))
            .collect();
        jitperf_genelf::write(first.function.target(), &functions, layout)
    }

    fn origin_of(&self, member: &Member) -> Option<u64> {
        let is_moved = matches!(self.kind, ImageKind::Synthetic);
        Some(member.function.load().filter(|_| is_moved)?.code_addr)
    }

    pub(crate) fn write(&self, directory: &ImageDirectory) -> Result<Image> {
        // On a disk that is nearly full, names count for more than code, which takes most of an image's room.
        let machine_code =
            if directory.is_nearly_full() { MachineCode::Omitted } else { MachineCode::Included };
        let elf = self.build(machine_code).map_err(|error| Error::new(&directory.path, error))?;
        let path = directory.path.join(self.file_name(&elf));
        directory.write(&path, &elf.bytes)?;
        let tables = match self.kind {
            ImageKind::InPlaceWithTables(address) => Some(MappedTables { address, in_file: elf.tables }),
            ImageKind::InPlace | ImageKind::Synthetic | ImageKind::Exported => None,
        };
        Ok(Image {
            path,
            build_id: elf.build_id,
            code_offset: elf.code_offset,
            code_size: self.code_size(),
            tables,
        })
    }

    fn file_name(&self, elf: &Elf) -> String {
        let id = hex(&elf.build_id[..8]);
        match (&self.members[..], self.kind) {
            // samply treats a file with perf's kind of name as JIT code, but takes it to hold a single function.
            ([_], ImageKind::InPlace) => format!("jitted-{id}.so"),
            // libunwind finds a file's base from all its mappings, so this file can serve only one address.
            ([member], ImageKind::InPlaceWithTables(_)) => format!("jit-{id}-{:x}.so", member.address),
            ([first, ..], _) if first.function.is_interpreted() => {
                format!("{INTERPRETED_IMAGE_PREFIX}{id}.so")
            }
            _ => format!("jit-{id}.so"),
        }
    }
}

fn parts_of(function: &JitFunction, layout: LayoutStyle, machine_code: MachineCode) -> ElfParts<'_> {
    match (machine_code, layout) {
        (MachineCode::Omitted, _) => {
            ElfParts::new(function, vec![0; function.size as usize].into(), Rules::default())
        }
        (MachineCode::Included, LayoutStyle::Detached { .. }) => {
            ElfParts::new(function, function.code(), keep_stacks::rules_without_gaps(function))
        }
        (MachineCode::Included, _) => ElfParts::new(function, function.code(), function.rules()),
    }
}
