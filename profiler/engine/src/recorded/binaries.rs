//! Finds the version of each binary that was mapped, wherever that is now.

use std::env;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use jitperf_code::roots::{Roots, SearchRoot};
use jitperf_code::{Binary, build_id_path, debuginfod_entry, split_hex};
use jitperf_perf_data::{FileIdentity, Mmap};
use jitperf_target::contents;
use rustc_hash::FxHashMap;

use crate::mapped_file::{CopyName, InodeMatch, backing_of, has_build_id, path_of, within_images};
use crate::{Backing, MappedFile, MappingFiles, ProcessFiles, vdso};

/// The files of a finished recording. Each is opened when a sample first needs it.
pub struct RecordedBinaries {
    search: Rc<BinarySearch>,
    /// By the bytes of the path, and the version.
    known: FxHashMap<(Vec<u8>, FileIdentity), Rc<MappedFile>>,
}

struct BinarySearch {
    roots: Roots,
    /// Whether the recording was made under the kernel that is running now.
    same_kernel: bool,
    /// The recording's table of build ids, for the mappings that have none of their own.
    build_ids: FxHashMap<PathBuf, Vec<u8>>,
    /// The paths of the copies that `record` made.
    copies: FxHashMap<CopyName, PathBuf>,
}

impl RecordedBinaries {
    pub(super) fn new(roots: Roots, same_kernel: bool, build_ids: FxHashMap<PathBuf, Vec<u8>>) -> Self {
        let copies =
            build_ids.keys().filter_map(|path| Some((CopyName::parse(path)?, path.clone()))).collect();
        let search = Rc::new(BinarySearch { roots, same_kernel, build_ids, copies });
        Self { search, known: FxHashMap::default() }
    }

    /// For files that were mapped under any kernel, and of which no copies were made.
    pub fn below(roots: Roots) -> Self {
        Self::new(roots, false, FxHashMap::default())
    }

    pub fn file(&mut self, path: &Path, identity: &FileIdentity) -> Rc<MappedFile> {
        let key = (path.as_os_str().as_encoded_bytes().to_vec(), identity.clone());
        let file = self.known.entry(key).or_insert_with(|| {
            let search = Rc::clone(&self.search);
            let owned_path = path.to_owned();
            let owned_identity = identity.clone();
            MappedFile::new(path, identity.clone(), move || search.find(&owned_path, &owned_identity))
        });
        Rc::clone(file)
    }
}

impl ProcessFiles for RecordedBinaries {
    fn open_mapping(&mut self, mmap: &Mmap<'_>) -> MappingFiles {
        MappingFiles { file: self.file(path_of(mmap.path), &mmap.identity), log: None, target: None }
    }
}

impl BinarySearch {
    fn find(&self, path: &Path, identity: &FileIdentity) -> Option<Binary> {
        if matches!(backing_of(path), Backing::Memory | Backing::Marker(_)) {
            return None;
        }
        let places_of_debug_files = self.roots.places().chain([SearchRoot::Directory("/".into())]).collect();
        // The path of a copy names its version, so a copy needs no check.
        for copy in self.paths_of_copy(path, identity) {
            if let Some(binary) = read_binary(&copy) {
                return Some(
                    binary.with_debug_search(&std::path::absolute(copy).ok()?, places_of_debug_files),
                );
            }
        }
        Some(self.find_original(path, identity)?.with_debug_search(path, places_of_debug_files))
    }

    /// Where the copy may be that `record` has made of a file. The list is empty if it has made none.
    fn paths_of_copy(&self, path: &Path, identity: &FileIdentity) -> Vec<PathBuf> {
        let copy = if CopyName::parse(path).is_some() {
            path
        } else if let Some(copy) = self.copies.get(&CopyName::new(path, identity)) {
            copy
        } else {
            return Vec::new();
        };
        self.roots.everywhere(copy).chain(self.beside_recording(copy)).collect()
    }

    fn find_original(&self, path: &Path, identity: &FileIdentity) -> Option<Binary> {
        let build_id = match identity {
            FileIdentity::BuildId(id) => Some(id.as_slice()),
            _ => self.build_ids.get(path).map(Vec::as_slice),
        };
        let is_right_version = |binary: &Binary| build_id.is_none_or(|id| has_build_id(binary, id));
        for candidate in self.candidates(path, identity, build_id) {
            if let Some(binary) = read_binary(&candidate).filter(is_right_version) {
                return Some(binary);
            }
        }
        if backing_of(path) == Backing::Vdso && (self.same_kernel || build_id.is_some()) {
            return Binary::parse(vdso::read()?).filter(is_right_version);
        }
        None
    }

    /// The recording may have been moved together with its directory of images.
    fn beside_recording(&self, path: &Path) -> Option<PathBuf> {
        Some(self.roots.beside.join(within_images(path)?))
    }

    /// The paths at which to look for a file, in order.
    fn candidates(&self, path: &Path, identity: &FileIdentity, build_id: Option<&[u8]>) -> Vec<PathBuf> {
        let mut paths: Vec<_> = self.roots.copies_of(path).collect();
        if path.is_absolute() && (build_id.is_some() || self.may_be_in_place(path, identity)) {
            paths.push(path.to_owned());
        }
        paths.extend(self.beside_recording(path));
        if let Some(id) = build_id {
            paths.extend(self.roots.everywhere(&build_id_path(id, "")));
            paths.extend(debuginfod_entry(id).map(|entry| entry.join("executable")));
            if let Some(cache) = perf_build_id_cache() {
                let entry = cache.join(".build-id").join(split_hex(id));
                paths.extend([entry.join("elf"), entry.join("vdso"), entry]);
            }
        }
        paths
    }

    /// With no build id to go by, the inode tells whether the file at the recorded path is still the same.
    fn may_be_in_place(&self, path: &Path, identity: &FileIdentity) -> bool {
        match path.metadata().map(|metadata| InodeMatch::of(identity, &metadata)) {
            Ok(InodeMatch::Same) => true,
            Ok(InodeMatch::Different) => false,
            // A stand-in for `/` means that the recording is from another machine.
            Ok(InodeMatch::Incomparable) | Err(_) => self.roots.stand_ins.is_empty(),
        }
    }
}

fn read_binary(path: &Path) -> Option<Binary> {
    Binary::parse(contents::read(path).ok()?)
}

/// The directory in which `perf record` keeps copies of binaries.
fn perf_build_id_cache() -> Option<PathBuf> {
    match env::var_os("PERF_BUILDID_DIR") {
        Some(directory) => Some(directory.into()),
        None => Some(env::home_dir()?.join(".debug")),
    }
}
