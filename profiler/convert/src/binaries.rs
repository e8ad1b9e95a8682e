//! The binaries that stacks pass through. Viewers need their build ids, and a copy of any that is not at its
//! path: because it is a container's, or has been deleted or rebuilt.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use jitperf_code::roots::directory_of;
use jitperf_code::{Binary, ModuleId, split_hex};
use jitperf_engine::mapped_file::{copy_key, path_of};
use jitperf_engine::{Backing, MappedFile};
use jitperf_perf_data::{BuildId, Features};
use jitperf_profile::{Finding, Result};
use jitperf_target::contents;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::directory::Directory;

pub(crate) struct Binaries {
    /// Whether the processes are running, so that their files can be had now and perhaps not later.
    makes_copies: bool,
    /// For each file, the copy to map in its place.
    reached: FxHashMap<ModuleId, Option<PathBuf>>,
    with_build_id: FxHashSet<PathBuf>,
    /// The files that were at their paths when they were last looked at.
    watched: Vec<Rc<MappedFile>>,
    pub(crate) failures: Vec<Finding>,
}

impl Binaries {
    pub(crate) fn new(features: &Features, makes_copies: bool) -> Self {
        let with_build_id = features.build_ids().map(|entry| path_of(entry.path).to_owned()).collect();
        Self {
            makes_copies,
            reached: FxHashMap::default(),
            with_build_id,
            watched: Vec::new(),
            failures: Vec::new(),
        }
    }

    /// The copy that viewers have to be pointed to, if any.
    #[inline]
    pub(crate) fn reach(
        &mut self,
        file: &Rc<MappedFile>,
        directory: &Directory,
        features: &mut Features,
    ) -> Option<&Path> {
        if !self.reached.contains_key(&file.id) {
            let copy = file.binary().filter(|_| file.backing == Backing::File).and_then(|binary| {
                let is_elsewhere = self.makes_copies && !is_at_its_path(file, binary);
                let copy = is_elsewhere.then(|| self.copy(file, binary, directory)).flatten();
                self.watched.extend((self.makes_copies && !is_elsewhere).then(|| Rc::clone(file)));
                let path = copy.as_ref().unwrap_or(&file.recorded_path);
                binary.build_id.iter().for_each(|id| self.list(path, id, features));
                copy
            });
            self.reached.insert(file.id, copy);
        }
        self.reached[&file.id].as_deref()
    }

    fn list(&mut self, path: &Path, id: &[u8], features: &mut Features) {
        if self.with_build_id.insert(path.to_owned()) {
            features.add_build_id(&BuildId { path: path.as_os_str().as_bytes(), id });
        }
    }

    /// Copies the files that have left their paths since they were sampled.
    pub(crate) fn copy_the_departed(&mut self, directory: &Directory, features: &mut Features) {
        for file in std::mem::take(&mut self.watched) {
            let Some(binary) = file.binary() else { continue };
            if is_at_its_path(&file, binary) {
                self.watched.extend((Rc::strong_count(&file) > 1).then_some(file));
            } else if let Some(copy) = self.copy(&file, binary, directory) {
                // The mappings have been written, so the table of build ids has to lead to the copy.
                self.list(&copy, &copy_key(&file.identity), features);
            }
        }
    }

    fn copy(&mut self, file: &MappedFile, binary: &Binary, directory: &Directory) -> Option<PathBuf> {
        const REMEDY: &str = "give a report the recorded version of the file with --symfs";
        let copy = file.copy_path(&directory.path);
        let cause = match binary.is_readable().then(|| write_copy(binary, &copy, directory)) {
            Some(Ok(())) => return Some(copy),
            Some(Err(error)) => format!("it is not at this path, and no copy could be kept: {error}"),
            None => "it was overwritten in place before a copy could be kept".to_owned(),
        };
        self.failures.push(Finding::fault(&file.path, cause, REMEDY));
        None
    }
}

fn is_at_its_path(file: &MappedFile, binary: &Binary) -> bool {
    let has_same_build_id = || {
        let other = contents::read(&file.path).ok().and_then(Binary::parse);
        binary.build_id.is_some() && other.is_some_and(|other| other.build_id == binary.build_id)
    };
    file.path.metadata().is_ok_and(|metadata| binary.is_file(&metadata) || has_same_build_id())
}

fn write_copy(binary: &Binary, copy: &Path, directory: &Directory) -> Result<()> {
    directory.write(copy, &binary.contents)?;
    if let Some((debug, (name, _))) = binary.debug_file().zip(binary.debug_link()) {
        directory.write(&directory_of(copy).join(".debug").join(name), &debug.contents)?;
    }
    // This is how `perf --buildid-dir` finds it.
    if let Some(link) =
        binary.build_id.as_ref().map(|id| directory.path.join(".build-id").join(split_hex(id)))
    {
        let _ = fs::create_dir_all(directory_of(&link)).and_then(|()| symlink(copy, link));
    }
    Ok(())
}
