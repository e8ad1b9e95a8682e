//! Opens each mapped binary at once, and makes sure that it is the one that the process has.

use std::cell::LazyCell;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use jitperf_code::roots::{Place, Roots};
use jitperf_code::{Binary, same_build_id};
use jitperf_perf_data::{FileIdentity, Mmap};
use jitperf_target::{Target, contents};
use rustc_hash::FxHashMap;

use super::holds::open_mapped;
use super::memory_image;
use crate::mapped_file::{backing_of, is_inode, path_of};
use crate::{Backing, MappedFile, vdso};

/// Files that no process has mapped stay open up to this number, since the next process is likely to.
const MOST_UNUSED: usize = 256;
/// A build may overwrite its output in place, so such a file is read into memory if it is no larger than this.
const LARGEST_COPIED: u64 = 16 << 20;

pub(super) struct LiveBinaries {
    roots: Roots,
    known: FxHashMap<(PathBuf, FileIdentity), Known>,
    /// How many files were left by the last sweep.
    swept: usize,
}

struct Known {
    file: Rc<MappedFile>,
    /// For a file with no build id, its size and time of change, which tell its versions apart.
    version: Option<(u64, std::time::SystemTime)>,
    /// The process to read it from, if it could not be opened.
    in_memory_of: Option<u32>,
}

impl LiveBinaries {
    pub(super) fn new(roots: Roots) -> Self {
        Self { roots, known: FxHashMap::default(), swept: 0 }
    }

    /// `held` is what the process had at that path just after it made the mapping, and `target` the process then.
    pub(super) fn file(
        &mut self,
        mmap: &Mmap<'_>,
        target: Option<Target>,
        mut held: Option<File>,
    ) -> Rc<MappedFile> {
        let (path, identity) = (path_of(mmap.path), &mmap.identity);
        let is_file = !matches!(backing_of(path), Backing::Memory | Backing::Marker(_) | Backing::Vdso);
        // Most mappings are of known files, and need no look at the process.
        let target = LazyCell::new(|| target.unwrap_or_else(|| Target::of_or_like_us(mmap.pid)));
        let mut version = None;
        if is_file && !matches!(identity, FileIdentity::BuildId(_)) {
            held = held.or_else(|| open_mapped(&target, mmap));
            let metadata = held.as_ref().and_then(|file| file.metadata().ok());
            version = metadata.and_then(|metadata| Some((metadata.len(), metadata.modified().ok()?)));
        }
        let key = (path.to_owned(), identity.clone());
        let serves = |known: &&Known| {
            (version.is_none() || known.version == version)
                && known.in_memory_of.is_none_or(|pid| pid == mmap.pid)
        };
        if let Some(known) = self.known.get(&key).filter(serves) {
            return Rc::clone(&known.file);
        }
        let opened = if is_file { self.open(mmap, &target, held) } else { None };
        let in_memory_of = (is_file && opened.is_none()).then_some(mmap.pid);
        let mut places = vec![Place::Process(target.clone())];
        places.extend(self.elsewhere(&target));
        let (own_path, address) = (path.to_owned(), mmap.range.start);
        // The vDSO of a 32-bit process is another than ours, and lies below 4 GiB.
        let is_own_vdso =
            backing_of(path) == Backing::Vdso && (address > u32::MAX.into()) == (usize::BITS > 32);
        let file = MappedFile::new(path, identity.clone(), move || {
            let binary = match (opened, in_memory_of) {
                (Some((file, build_id)), _) => {
                    load(file, &own_path).filter(|binary| binary.build_id == build_id)
                }
                (None, Some(pid)) => Binary::parse(memory_image::read(pid, address)?),
                (None, None) => Binary::parse(is_own_vdso.then(vdso::read)??),
            };
            Some(binary?.with_debug_search(&own_path, places))
        });
        if !matches!(file.backing, Backing::Marker(_)) {
            self.known.insert(key, Known { file: Rc::clone(&file), version, in_memory_of });
        }
        file
    }

    /// Where to look for a file that the process does not have.
    fn elsewhere(&self, target: &Target) -> Vec<Place> {
        let mut places: Vec<_> = self.roots.places().collect();
        if !target.shares_our_root() {
            places.push(Place::Process(target.on_this_machine()));
        }
        places
    }

    /// The file, with its build id.
    fn open(&self, mmap: &Mmap<'_>, target: &Target, held: Option<File>) -> Option<(File, Option<Vec<u8>>)> {
        let path = path_of(mmap.path);
        // Only a file in the process's own view is trusted where its inode cannot be compared.
        let check = |file: Option<File>, is_own: bool| {
            let file = file?;
            let build_id = Binary::parse(contents::of(&file).ok()?)?.build_id;
            let is_it = match &mmap.identity {
                FileIdentity::BuildId(recorded) => {
                    build_id.as_ref().is_some_and(|it| same_build_id(recorded, it))
                }
                identity => is_inode(identity, &file.metadata().ok()?).unwrap_or(is_own),
            };
            is_it.then_some((file, build_id))
        };
        check(held, true)
            .or_else(|| check(open_mapped(target, mmap), true))
            .or_else(|| check(target.open(path).ok(), true))
            .or_else(|| check(target.open_program().ok(), false))
            .or_else(|| self.elsewhere(target).iter().find_map(|place| check(place.open(path).ok(), false)))
    }

    pub(super) fn forget_unused(&mut self) {
        if self.known.len() > self.swept + MOST_UNUSED {
            self.known.retain(|_, known| Rc::strong_count(&known.file) > 1);
            self.swept = self.known.len();
        }
    }
}

fn load(file: File, path: &Path) -> Option<Binary> {
    let is_installed = ["/usr", "/lib", "/lib64"].iter().any(|directory| path.starts_with(directory));
    let is_copied = !is_installed && file.metadata().ok()?.len() <= LARGEST_COPIED;
    let bytes = if is_copied { contents::copy(&file, LARGEST_COPIED) } else { contents::of(&file) };
    Some(Binary::parse(bytes.ok()?)?.in_file(file, is_copied))
}
