//! Finds the very file that was mapped. Another version of it would give wrong names and stacks.

use std::env;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use jitperf_code::roots::{Place, Roots};
use jitperf_code::text::hex;
use jitperf_code::{Binary, build_id_path, same_build_id, split_hex};
use jitperf_perf_data::{FileIdentity, Mmap};
use jitperf_target::contents;
use rustc_hash::FxHashMap;

use crate::mapped_file::{backing_of, copy_key, is_inode, path_of, split_copy_path, within_images};
use crate::{Backing, Files, Finding, MappedFile, MappingFiles, vdso};

/// The files of a finished recording. Each is opened when a sample first needs it.
pub(super) struct RecordedBinaries {
    search: Rc<BinarySearch>,
    known: FxHashMap<(Vec<u8>, FileIdentity), Rc<MappedFile>>,
}

struct BinarySearch {
    roots: Roots,
    /// Whether the recording was made under the kernel that is running now.
    same_kernel: bool,
    build_ids: FxHashMap<PathBuf, Vec<u8>>,
    /// The copies that `record` made, by their keys and their original paths.
    copies: FxHashMap<(String, PathBuf), PathBuf>,
}

impl RecordedBinaries {
    pub(super) fn new(roots: Roots, same_kernel: bool, build_ids: FxHashMap<PathBuf, Vec<u8>>) -> Self {
        let copies =
            build_ids.keys().filter_map(|path| Some((split_copy_path(path)?, path.clone()))).collect();
        Self {
            search: Rc::new(BinarySearch { roots, same_kernel, build_ids, copies }),
            known: FxHashMap::default(),
        }
    }

    pub(super) fn file(&mut self, path: &Path, identity: &FileIdentity) -> Rc<MappedFile> {
        let key = (path.as_os_str().as_encoded_bytes().to_vec(), identity.clone());
        let file = self.known.entry(key).or_insert_with(|| {
            let (search, own_path, own_identity) =
                (Rc::clone(&self.search), path.to_owned(), identity.clone());
            MappedFile::new(path, identity.clone(), move || search.find(&own_path, &own_identity))
        });
        Rc::clone(file)
    }
}

impl Files for RecordedBinaries {
    fn mapped(&mut self, mmap: &Mmap<'_>) -> MappingFiles {
        self.file(path_of(mmap.path), &mmap.identity).into()
    }

    fn take_findings(&mut self) -> Vec<Finding> {
        Vec::new()
    }
}

impl BinarySearch {
    fn find(&self, path: &Path, identity: &FileIdentity) -> Option<Binary> {
        let backing = backing_of(path);
        if matches!(backing, Backing::Memory | Backing::Marker(_)) {
            return None;
        }
        let open = |path: PathBuf| Binary::parse(contents::read(&path).ok()?);
        let places = self.roots.places().chain([Place::Directory("/".into())]).collect();
        // A copy is known by its path.
        let copy = split_copy_path(path)
            .map(|_| path)
            .or_else(|| self.copies.get(&(hex(&copy_key(identity)), path.to_owned())).map(PathBuf::as_path));
        let found = copy.into_iter().flat_map(|copy| self.roots.everywhere(copy).chain(self.moved(copy)));
        if let Some((binary, copy)) = found.into_iter().find_map(|copy| Some((open(copy.clone())?, copy))) {
            return Some(binary.with_debug_search(&std::path::absolute(copy).ok()?, places));
        }

        let build_id = match identity {
            FileIdentity::BuildId(id) => Some(id),
            _ => self.build_ids.get(path),
        };
        let matches = |binary: &Binary| match (build_id, &binary.build_id) {
            (Some(recorded), Some(actual)) => same_build_id(recorded, actual),
            (recorded, _) => recorded.is_none(),
        };
        let running_vdso =
            (backing == Backing::Vdso && (self.same_kernel || build_id.is_some())).then(vdso::read);
        let opened = self.candidates(path, identity, build_id).into_iter().filter_map(open);
        let binary = opened.chain(running_vdso.flatten().and_then(Binary::parse)).find(matches)?;
        Some(binary.with_debug_search(path, places))
    }

    /// The recording may have been moved together with its directory of images.
    fn moved(&self, path: &Path) -> Option<PathBuf> {
        Some(self.roots.beside.join(within_images(path)?))
    }

    fn candidates(&self, path: &Path, identity: &FileIdentity, build_id: Option<&Vec<u8>>) -> Vec<PathBuf> {
        let mut paths: Vec<_> = self.roots.copies_of(path).collect();
        if path.is_absolute() && (build_id.is_some() || self.may_be_in_place(path, identity)) {
            paths.push(path.to_owned());
        }
        paths.extend(self.moved(path));
        if let Some(id) = build_id {
            paths.extend(self.roots.everywhere(&build_id_path(id, "")));
            let cache = env::var_os("PERF_BUILDID_DIR")
                .map(PathBuf::from)
                .or_else(|| Some(env::home_dir()?.join(".debug")));
            let entry = cache.map(|cache| cache.join(".build-id").join(split_hex(id)));
            paths.extend(entry.into_iter().flat_map(|entry| [entry.join("elf"), entry.join("vdso"), entry]));
        }
        paths
    }

    /// With no build id to go by, the inode tells whether the file at the recorded path is still the same.
    fn may_be_in_place(&self, path: &Path, identity: &FileIdentity) -> bool {
        let by_inode = path.metadata().ok().and_then(|metadata| is_inode(identity, &metadata));
        by_inode.unwrap_or(self.roots.stand_ins.is_empty())
    }
}
