//! Finds the files that a core's process had mapped, in the versions that it had.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use bytes::Bytes;
use jitperf_code::Binary;
use jitperf_code::roots::Roots;
use jitperf_engine::mapped_file::path_of;
use jitperf_engine::recorded::RecordedBinaries;
use jitperf_engine::{MappedFile, StillProcess};
use jitperf_perf_data::{FileIdentity, Mmap};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};

use super::file::CoreFile;

const PAGE: usize = 4096;

/// One of the core's mappings of a file, with that file.
pub(super) struct FileMapping {
    pub(super) range: std::ops::Range<u64>,
    pub(super) offset: u64,
    pub(super) file: Rc<MappedFile>,
    pub(super) is_executable: bool,
}

/// Gives the process all its mappings. Returns those of files, in ascending order.
pub(super) fn map_all(
    core: &CoreFile,
    pid: u32,
    roots: &Roots,
    process: &mut StillProcess,
) -> Vec<FileMapping> {
    let mut map = |range: &std::ops::Range<u64>, file_offset, executable, file: &Rc<MappedFile>| {
        let identity = file.identity.clone();
        let mmap = Mmap { pid, range: range.clone(), file_offset, executable, path: &[], identity };
        process.map(&mmap, Rc::clone(file));
    };
    let anonymous = MappedFile::new(Path::new("//anon"), FileIdentity::Unknown, || None);
    for segment in core.segments.iter().filter(|segment| segment.is_executable && !segment.range.is_empty()) {
        if core.notes.vdso == Some(segment.range.start) {
            let bytes = segment.bytes.clone();
            let vdso = MappedFile::new(Path::new("[vdso]"), FileIdentity::Unknown, || Binary::parse(bytes));
            map(&segment.range, 0, true, &vdso);
        } else {
            map(&segment.range, 0, true, &anonymous);
        }
    }

    let mut finder = RecordedBinaries::below(roots.clone());
    let mut latest_by_path = BTreeMap::new();
    let mut mappings = Vec::new();
    for noted in &core.notes.files {
        let path = path_of(&noted.path);
        if noted.offset == 0 {
            latest_by_path.insert(path, find(path, &core.bytes_at(noted.range.start), &mut finder));
        }
        let file = latest_by_path.entry(path).or_insert_with(|| find(path, &[], &mut finder));
        // A debugger leaves out the mappings whose bytes are all in their files, and so their protection too.
        let is_executable = core.segment_at(noted.range.start).is_none_or(|segment| segment.is_executable);
        if is_executable {
            map(&noted.range, noted.offset, true, file);
        }
        mappings.push(FileMapping {
            range: noted.range.clone(),
            offset: noted.offset,
            file: Rc::clone(file),
            is_executable,
        });
    }
    mappings
}

/// `start` is what the core has of the file's first bytes. By default, that is the first page of each ELF file.
fn find(path: &Path, start: &[u8], finder: &mut RecordedBinaries) -> Rc<MappedFile> {
    let start = &start[..start.len().min(PAGE)];
    if let Some(id) = build_id::<FileHeader64<LE>>(start).or_else(|| build_id::<FileHeader32<LE>>(start)) {
        return finder.file(path, &FileIdentity::BuildId(id));
    }
    let file = finder.file(path, &FileIdentity::Unknown);
    let is_other_version =
        |contents: &Bytes| !contents.starts_with(&start[..start.len().min(contents.len())]);
    if start.starts_with(&elf::ELFMAG)
        && file.binary().is_some_and(|binary| is_other_version(&binary.contents))
    {
        return MappedFile::new(path, FileIdentity::Unknown, || None);
    }
    file
}

fn build_id<Header: FileHeader<Endian = LE>>(first_page: &[u8]) -> Option<Vec<u8>> {
    for segment in Header::parse(first_page).ok()?.program_headers(LE, first_page).ok()? {
        let Ok(Some(mut notes)) = segment.notes(LE, first_page) else { continue };
        while let Ok(Some(note)) = notes.next() {
            if note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID {
                return Some(note.desc().to_vec());
            }
        }
    }
    None
}
