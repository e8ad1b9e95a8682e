//! The binaries that stacks pass through.
//!
//! Viewers need their build ids. They also need a copy of any binary that is not at its path, because it belongs to a
//! container or has been deleted or rebuilt.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fs, mem};

use jitperf_code::roots::directory_of;
use jitperf_code::{Binary, ModuleId, split_hex};
use jitperf_engine::mapped_file::{copy_key, path_of};
use jitperf_engine::{Backing, MappedFile};
use jitperf_perf_data::{BuildId, Features};
use jitperf_profile::{Finding, Result};
use jitperf_target::contents;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::directory::ImageDirectory;

/// When a binary is copied into the directory beside the recording.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Copying {
    Never,
    /// This is for running processes, whose files can be read now and perhaps not later.
    IfNotAtPath,
}

pub(crate) struct Binaries {
    copying: Copying,
    /// Each file that has been sampled, with the copy to map in its place.
    sampled: FxHashMap<ModuleId, Option<PathBuf>>,
    /// The paths that are in the recording's table of build ids.
    listed: FxHashSet<PathBuf>,
    /// The files that were at their paths at the last flush.
    watched: Vec<Rc<MappedFile>>,
    failures: Vec<Finding>,
}

impl Binaries {
    pub(crate) fn new(features: &Features, copying: Copying) -> Self {
        Self {
            copying,
            sampled: FxHashMap::default(),
            listed: features.build_ids().map(|entry| path_of(entry.path).to_owned()).collect(),
            watched: Vec::new(),
            failures: Vec::new(),
        }
    }

    /// Notes that a stack passes through `file`. Returns the copy that viewers have to use in its place, if any.
    #[inline]
    pub(crate) fn note_sampled(
        &mut self,
        file: &Rc<MappedFile>,
        directory: &ImageDirectory,
        features: &mut Features,
    ) -> Option<&Path> {
        if !self.sampled.contains_key(&file.id) {
            let copy = self.add(file, directory, features);
            self.sampled.insert(file.id, copy);
        }
        self.sampled[&file.id].as_deref()
    }

    /// Lists the file's build id, and copies the file if need be. Returns the copy.
    fn add(
        &mut self,
        file: &Rc<MappedFile>,
        directory: &ImageDirectory,
        features: &mut Features,
    ) -> Option<PathBuf> {
        let binary = file.binary().filter(|_| file.backing == Backing::File)?;
        let mut copy = None;
        if self.copying == Copying::IfNotAtPath {
            if is_at_its_path(file, binary) {
                self.watched.push(Rc::clone(file));
            } else {
                copy = self.copy(file, binary, directory);
            }
        }
        if let Some(id) = &binary.build_id {
            self.list_build_id(copy.as_ref().unwrap_or(&file.recorded_path), id, features);
        }
        copy
    }

    fn list_build_id(&mut self, path: &Path, id: &[u8], features: &mut Features) {
        if self.listed.insert(path.to_owned()) {
            features.add_build_id(&BuildId { path: path.as_os_str().as_bytes(), id });
        }
    }

    /// Copies the files that have left their paths since they were sampled.
    pub(crate) fn copy_those_that_left(&mut self, directory: &ImageDirectory, features: &mut Features) {
        for file in mem::take(&mut self.watched) {
            let Some(binary) = file.binary() else { continue };
            if is_at_its_path(&file, binary) {
                let is_still_in_use = Rc::strong_count(&file) > 1;
                if is_still_in_use {
                    self.watched.push(file);
                }
            } else if let Some(copy) = self.copy(&file, binary, directory) {
                // The mappings have been written, so the table of build ids has to lead to the copy.
                self.list_build_id(&copy, &copy_key(&file.identity), features);
            }
        }
    }

    /// Returns the path of the copy. A failure becomes a finding.
    fn copy(&mut self, file: &MappedFile, binary: &Binary, directory: &ImageDirectory) -> Option<PathBuf> {
        const REMEDY: &str = "give a report the recorded version of the file with --symfs";
        let copy = file.copy_path(&directory.path);
        let cause = if binary.is_readable() {
            match write_copy(binary, &copy, directory) {
                Ok(()) => return Some(copy),
                Err(error) => format!("it is not at this path, and no copy could be kept: {error}"),
            }
        } else {
            "it was overwritten in place before a copy could be kept".to_owned()
        };
        self.failures.push(Finding::fault(&file.path, cause, REMEDY));
        None
    }

    /// A finding for each copy that has failed since the last call.
    pub(crate) fn take_failures(&mut self) -> Vec<Finding> {
        mem::take(&mut self.failures)
    }
}

/// Whether the file's path leads to the same file, or to another with the same build id.
fn is_at_its_path(file: &MappedFile, binary: &Binary) -> bool {
    let Ok(metadata) = file.path.metadata() else { return false };
    if binary.is_file(&metadata) {
        return true;
    }
    let other = contents::read(&file.path).ok().and_then(Binary::parse);
    binary.build_id.is_some() && other.is_some_and(|other| other.build_id == binary.build_id)
}

fn write_copy(binary: &Binary, copy: &Path, directory: &ImageDirectory) -> Result<()> {
    directory.write(copy, &binary.contents)?;
    if let Some(debug) = binary.debug_file()
        && let Some((name, _)) = binary.debug_link()
    {
        directory.write(&directory_of(copy).join(".debug").join(name), &debug.contents)?;
    }
    if let Some(id) = &binary.build_id {
        // Only `perf --buildid-dir` needs this link, so a failure is no error.
        let link = directory.path.join(".build-id").join(split_hex(id));
        let _ = fs::create_dir_all(directory_of(&link)).and_then(|()| symlink(copy, link));
    }
    Ok(())
}
