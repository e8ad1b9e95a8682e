//! The output and its directory of images. Neither looks finished before it is.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::Error;
use crate::error::{InFile, Result};
use crate::mapped_file::{IMAGE_DIRECTORY_SUFFIX, path_of};
use crate::perf_data::Recording;
use crate::roots::{directory_of, with_suffix};
use crate::staged::StagedFile;

const PREVIOUS_SUFFIX: &str = ".old";

pub(super) struct Output {
    staged: StagedFile,
    image_directory: PathBuf,
    /// Images that were not there before, to be removed if the conversion fails.
    new_images: Mutex<Vec<PathBuf>>,
}

impl Output {
    pub(super) fn create(path: &Path, input: &Recording) -> Result<Self> {
        let staged = StagedFile::create(path, input)?;
        Ok(Self { staged, image_directory: image_directory(path)?, new_images: Mutex::default() })
    }

    pub(super) fn path(&self) -> &Path {
        &self.staged.path
    }

    pub(super) fn file(&self) -> &File {
        &self.staged.file
    }

    /// A nameless file on the output's disk, which has the room that `/tmp` may lack.
    pub(super) fn temporary(&self) -> Result<File> {
        tempfile::tempfile_in(directory_of(self.path())).in_file(self.path())
    }

    /// Images reveal code, so like the recording they are for their owner alone.
    pub(super) fn create_image_directory(&mut self) -> Result<()> {
        let directory = &self.image_directory;
        if directory.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            return Ok(());
        }
        DirBuilder::new().mode(0o700).create(directory).in_file(directory)
    }

    /// The name says what is in the file, so one that exists and is whole is left alone.
    pub(super) fn write_image(&self, name: &str, bytes: &[u8]) -> Result<PathBuf> {
        let path = self.image_directory.join(name);
        if !path.metadata().is_ok_and(|metadata| metadata.len() == bytes.len() as u64) {
            self.new_images.lock().unwrap_or_else(PoisonError::into_inner).push(path.clone());
            write_sparse(&path, bytes).in_file(&path)?;
        }
        Ok(path)
    }

    pub(super) fn commit(mut self) -> Result<()> {
        let replaced = images_of(self.path());
        self.staged.commit()?;
        self.new_images = Mutex::default();
        remove_unused(replaced, &self.staged.path, &self.image_directory);
        Ok(())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        for image in self.new_images.get_mut().unwrap_or_else(PoisonError::into_inner) {
            let _ = fs::remove_file(image);
        }
        // This succeeds only if it is empty.
        let _ = fs::remove_dir(&self.image_directory);
    }
}

/// Leaves holes for the gaps between functions. The file has its full size only once it is whole.
fn write_sparse(path: &Path, bytes: &[u8]) -> io::Result<()> {
    const BLOCK: usize = 4096;
    let file = File::create(path)?;
    let blocks: Vec<_> = bytes.chunks(BLOCK).map(|block| block == [0; BLOCK]).collect();
    let mut start = 0;
    for run in blocks.chunk_by(|a, b| a == b) {
        let end = bytes.len().min(start + run.len() * BLOCK);
        if !run[0] {
            file.write_all_at(&bytes[start..end], start as u64)?;
        }
        start = end;
    }
    file.set_len(bytes.len() as u64)
}

/// Renames a recording to `NAME.old`, as perf does before it records. It keeps its ELF files.
pub fn keep_previous(recording: &Path) -> Result<()> {
    if !recording.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0) {
        return Ok(());
    }
    let previous = with_suffix(recording, PREVIOUS_SUFFIX);
    let replaced = images_of(&previous);
    fs::rename(recording, &previous).in_file(&previous)?;
    remove_unused(replaced, recording, &image_directory(recording)?);
    Ok(())
}

/// Absolute, so that viewers find the images from any directory.
fn image_directory(recording: &Path) -> Result<PathBuf> {
    let name = recording.file_name().ok_or_else(|| Error::new(recording, "not a file name"))?;
    Ok(with_suffix(
        &directory_of(recording).canonicalize().in_file(recording)?.join(name),
        IMAGE_DIRECTORY_SUFFIX,
    ))
}

/// The files in a recording's table of build ids, which has all its images.
fn images_of(recording: &Path) -> HashSet<PathBuf> {
    let opened = recording.is_file().then(|| Recording::open(recording).ok()).flatten();
    opened
        .iter()
        .flat_map(|opened| opened.features.build_ids())
        .map(|entry| path_of(entry.path).to_owned())
        .collect()
}

/// Only the images of a recording that was just overwritten are removed: others may belong to a renamed one.
fn remove_unused(mut replaced: HashSet<PathBuf>, recording: &Path, image_directory: &Path) {
    replaced.retain(|path| path.parent() == Some(image_directory));
    if !replaced.is_empty() {
        let in_use = &images_of(recording) | &images_of(&with_suffix(recording, PREVIOUS_SUFFIX));
        replaced.difference(&in_use).for_each(|image| drop(fs::remove_file(image)));
    }
}
