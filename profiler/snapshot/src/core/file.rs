//! The segments and the notes of an ELF core file, from the kernel or from a debugger.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use jitperf_code::text::printable_path;
use jitperf_target::contents;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader};
use object::{FileKind, LittleEndian as LE};

use super::notes::Notes;
use crate::cpu::RegisterLayout;

pub(super) struct CoreFile {
    pub(super) layout: &'static RegisterLayout,
    /// In ascending order of address.
    pub(super) segments: Vec<Segment>,
    pub(super) notes: Notes,
    pub(super) size: u64,
    /// The size that its headers promise.
    pub(super) full_size: u64,
}

/// One mapping of the process.
pub(super) struct Segment {
    pub(super) range: Range<u64>,
    pub(super) is_executable: bool,
    /// Whether it cannot be read, as the guard page below a stack cannot.
    pub(super) is_inaccessible: bool,
    /// The mapping's first bytes. A core leaves out what can be read from a file.
    pub(super) bytes: Bytes,
    /// Whether the end of the core file has cut off some of those bytes.
    pub(super) is_cut: bool,
}

/// How the files start that tools compress cores into.
const COMPRESSED: [&[u8]; 4] = [b"\x28\xb5\x2f\xfd", b"\x04\x22\x4d\x18", b"\xfd7zXZ", b"\x1f\x8b"];

impl CoreFile {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let parse = || {
            let bytes = contents::read(path)?;
            match FileKind::parse(&*bytes) {
                Ok(FileKind::Elf64) => Self::parse::<FileHeader64<LE>>(&bytes),
                Ok(FileKind::Elf32) => Self::parse::<FileHeader32<LE>>(&bytes),
                _ if COMPRESSED.iter().any(|magic| bytes.starts_with(magic)) => {
                    bail!(
                        "at offset 0: it is compressed; unpack it first, as with `coredumpctl dump -o core`"
                    )
                }
                _ => bail!("at offset 0: it is no core file, since it does not start as ELF files do"),
            }
        };
        parse().with_context(|| printable_path(path).into_owned())
    }

    fn parse<Header: FileHeader<Endian = LE>>(bytes: &Bytes) -> Result<Self> {
        let header = Header::parse(&**bytes).context("at offset 0")?;
        ensure!(
            header.endian().is_ok(),
            "at offset 5: it is from a big-endian CPU, which jitperf cannot unwind"
        );
        ensure!(
            header.e_type(LE) == elf::ET_CORE,
            "at offset 16: it is a program or a library, and no core file"
        );
        let layout = RegisterLayout::of_elf_machine(header.e_machine(LE).0)
            .context("at offset 18: it is from a CPU that jitperf cannot unwind")?;
        let table_offset: u64 = header.e_phoff(LE).into();
        let table = header.program_headers(LE, &**bytes).with_context(|| {
            format!("at offset {table_offset}: its table of segments is cut off or damaged")
        })?;

        let size = bytes.len() as u64;
        let mut core = Self { layout, segments: Vec::new(), notes: Notes::default(), size, full_size: size };
        for entry in table {
            let (offset, promised) = entry.file_range(LE);
            let end = offset.saturating_add(promised);
            let present = bytes.slice(offset.min(size) as usize..end.min(size) as usize);
            if promised > 0 {
                core.full_size = core.full_size.max(end);
            }
            if entry.p_type(LE) == elf::PT_NOTE {
                let mut notes = NoteIterator::<Header>::new(LE, entry.p_align(LE), &present)?;
                // What comes before a cut or before damage is still of use.
                while let Ok(Some(note)) = notes.next() {
                    core.notes.add(layout, note.n_type(LE), note.desc());
                }
            } else if entry.p_type(LE) == elf::PT_LOAD {
                let start: u64 = entry.p_vaddr(LE).into();
                let length: u64 = entry.p_memsz(LE).into();
                core.segments.push(Segment {
                    range: start..start.saturating_add(length),
                    is_executable: entry.p_flags(LE).contains(elf::PF_X),
                    is_inaccessible: !entry.p_flags(LE).contains(elf::PF_R),
                    is_cut: (present.len() as u64) < promised,
                    bytes: present.slice(..(present.len() as u64).min(length) as usize),
                });
            }
        }
        if core.notes.threads.is_empty() {
            let cause = if core.full_size > size {
                "it ends before its list of threads"
            } else {
                "it lists no threads"
            };
            bail!("at offset {size}: {cause}");
        }
        core.segments.sort_by_key(|segment| segment.range.start);
        core.notes.files.sort_by_key(|file| file.range.start);
        Ok(core)
    }

    pub(super) fn segment_at(&self, address: u64) -> Option<&Segment> {
        let first_beyond = self.segments.partition_point(|segment| segment.range.start <= address);
        self.segments[..first_beyond].last().filter(|segment| segment.range.contains(&address))
    }

    /// What the core has from an address to the end of its mapping.
    pub(super) fn bytes_at(&self, address: u64) -> Bytes {
        let Some(segment) = self.segment_at(address) else { return Bytes::new() };
        let offset = (address - segment.range.start).min(segment.bytes.len() as u64);
        segment.bytes.slice(offset as usize..)
    }
}
