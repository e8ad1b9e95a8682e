//! Opens each mapped binary at once, and makes sure that it is the version that the process has.

use std::cell::LazyCell;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use jitperf_code::Binary;
use jitperf_code::roots::{Roots, SearchRoot};
use jitperf_perf_data::{FileIdentity, Mmap};
use jitperf_target::{Target, contents};
use rustc_hash::FxHashMap;

use super::{memory_image, open_mapped};
use crate::mapped_file::{InodeMatch, backing_of, has_build_id, path_of};
use crate::{Backing, MappedFile, vdso};

/// Files that no process has mapped stay open up to this number, since the next process is likely to map them.
const MOST_UNUSED: usize = 256;
/// A build may overwrite its output in place, so such a file is read into memory if it is no larger than this.
const LARGEST_COPIED: u64 = 16 << 20;

pub(super) struct LiveBinaries {
    roots: Roots,
    known: FxHashMap<(PathBuf, FileIdentity), KnownFile>,
    /// How many files were left when the unused ones were last dropped.
    count_after_sweep: usize,
}

struct KnownFile {
    file: Rc<MappedFile>,
    stamp: Option<FileStamp>,
    /// The process from whose memory the file is read, if it could not be opened. It then serves no other process.
    in_memory_of: Option<u32>,
}

/// Tells apart the versions of a file that has no build id.
#[derive(PartialEq)]
struct FileStamp {
    size: u64,
    modified: SystemTime,
}

impl FileStamp {
    fn of(file: &File) -> Option<Self> {
        let metadata = file.metadata().ok()?;
        Some(Self { size: metadata.len(), modified: metadata.modified().ok()? })
    }
}

/// Where a binary is read from when a sample first needs it.
enum BinaryOrigin {
    /// The file had this build id when it was opened.
    File {
        file: File,
        build_id: Option<Vec<u8>>,
    },
    Memory {
        pid: u32,
        address: u64,
    },
    OwnVdso,
    Nowhere,
}

/// Whether a file has been opened at the place where the process itself has it.
#[derive(Clone, Copy, PartialEq)]
enum FoundAt {
    MappedPath,
    OtherPlace,
}

impl LiveBinaries {
    pub(super) fn new(roots: Roots) -> Self {
        Self { roots, known: FxHashMap::default(), count_after_sweep: 0 }
    }

    /// `target` is the process just after it made the mapping, and `early` is the file that it had at that path then.
    pub(super) fn file(
        &mut self,
        mmap: &Mmap<'_>,
        target: Option<Target>,
        mut early: Option<File>,
    ) -> Rc<MappedFile> {
        let path = path_of(mmap.path);
        let backing = backing_of(path);
        let is_file = !matches!(backing, Backing::Memory | Backing::Marker(_) | Backing::Vdso);
        // Most mappings are of known files, and need no look at the process.
        let target = LazyCell::new(|| target.unwrap_or_else(|| Target::of_or_like_us(mmap.pid)));

        let mut stamp = None;
        if is_file && !matches!(mmap.identity, FileIdentity::BuildId(_)) {
            early = early.or_else(|| open_mapped(&target, mmap));
            stamp = early.as_ref().and_then(FileStamp::of);
        }
        let key = (path.to_owned(), mmap.identity.clone());
        if let Some(known) = self.known.get(&key)
            && (stamp.is_none() || known.stamp == stamp)
            && known.in_memory_of.is_none_or(|pid| pid == mmap.pid)
        {
            return Rc::clone(&known.file);
        }

        let origin = if is_file {
            self.open(mmap, &target, early)
                .unwrap_or(BinaryOrigin::Memory { pid: mmap.pid, address: mmap.range.start })
        } else if backing == Backing::Vdso && has_our_word_size(mmap) {
            BinaryOrigin::OwnVdso
        } else {
            BinaryOrigin::Nowhere
        };
        let in_memory_of = if let BinaryOrigin::Memory { pid, .. } = origin { Some(pid) } else { None };
        let file = self.new_file(mmap, &target, origin);
        // A marker's path is that of one process's dump, which no other process will map.
        if !matches!(backing, Backing::Marker(_)) {
            self.known.insert(key, KnownFile { file: Rc::clone(&file), stamp, in_memory_of });
        }
        file
    }

    fn new_file(&self, mmap: &Mmap<'_>, target: &Target, origin: BinaryOrigin) -> Rc<MappedFile> {
        let mut places_of_debug_files = vec![SearchRoot::Process(target.clone())];
        places_of_debug_files.extend(self.other_places(target));
        let path = path_of(mmap.path).to_owned();
        let read = move || Some(origin.read(&path)?.with_debug_search(&path, places_of_debug_files));
        MappedFile::new(path_of(mmap.path), mmap.identity.clone(), read)
    }

    /// Where to look for a file that the process does not have.
    fn other_places(&self, target: &Target) -> Vec<SearchRoot> {
        let mut places: Vec<_> = self.roots.places().collect();
        if !target.shares_our_root() {
            places.push(SearchRoot::Process(target.on_this_machine()));
        }
        places
    }

    /// Tries each way to the mapped file, until one of them gives the right version.
    fn open(&self, mmap: &Mmap<'_>, target: &Target, early: Option<File>) -> Option<BinaryOrigin> {
        let path = path_of(mmap.path);
        let check = |file: Option<File>, found_at| accept_if_mapped(file?, &mmap.identity, found_at);
        check(early, FoundAt::MappedPath)
            .or_else(|| check(open_mapped(target, mmap), FoundAt::MappedPath))
            .or_else(|| check(target.open(path).ok(), FoundAt::MappedPath))
            .or_else(|| check(target.open_program().ok(), FoundAt::OtherPlace))
            .or_else(|| {
                let places = self.other_places(target);
                places.iter().find_map(|place| check(place.open(path).ok(), FoundAt::OtherPlace))
            })
    }

    pub(super) fn forget_unused(&mut self) {
        if self.known.len() > self.count_after_sweep + MOST_UNUSED {
            self.known.retain(|_, known| Rc::strong_count(&known.file) > 1);
            self.count_after_sweep = self.known.len();
        }
    }
}

/// `None` unless `file` is a binary, and the version that `identity` names.
fn accept_if_mapped(file: File, identity: &FileIdentity, found_at: FoundAt) -> Option<BinaryOrigin> {
    let binary = Binary::parse(contents::of(&file).ok()?)?;
    let is_mapped = if let FileIdentity::BuildId(recorded) = identity {
        has_build_id(&binary, recorded)
    } else {
        match InodeMatch::of(identity, &file.metadata().ok()?) {
            InodeMatch::Same => true,
            InodeMatch::Different => false,
            InodeMatch::Incomparable => found_at == FoundAt::MappedPath,
        }
    };
    is_mapped.then_some(BinaryOrigin::File { file, build_id: binary.build_id })
}

/// A 32-bit process has another vDSO than a 64-bit process, and only its vDSO lies below 4 GiB.
fn has_our_word_size(vdso: &Mmap<'_>) -> bool {
    let is_64_bit = vdso.range.start > u32::MAX.into();
    is_64_bit == (usize::BITS > 32)
}

impl BinaryOrigin {
    fn read(self, path: &Path) -> Option<Binary> {
        match self {
            // The file may have been overwritten since it was opened.
            Self::File { file, build_id } => load(file, path).filter(|binary| binary.build_id == build_id),
            Self::Memory { pid, address } => Binary::parse(memory_image::read(pid, address)?),
            Self::OwnVdso => Binary::parse(vdso::read()?),
            Self::Nowhere => None,
        }
    }
}

fn load(file: File, path: &Path) -> Option<Binary> {
    let is_installed = ["/usr", "/lib", "/lib64"].iter().any(|directory| path.starts_with(directory));
    let is_copied = !is_installed && file.metadata().ok()?.len() <= LARGEST_COPIED;
    let bytes = if is_copied { contents::copy(&file, LARGEST_COPIED) } else { contents::of(&file) };
    Some(Binary::parse(bytes.ok()?)?.in_file(file, is_copied))
}
