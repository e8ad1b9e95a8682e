//! The directory beside a recording, with the ELF files that the recording needs.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use jitperf_code::roots::{directory_of, with_suffix};
use jitperf_engine::mapped_file::IMAGE_DIRECTORY_SUFFIX;
use jitperf_profile::{Error, InFile, Result};
use jitperf_target::whole_file;

/// It looks like the name of an image, so that `jitperf clean` removes what a killed recorder has left.
const TEMPORARY_NAME: &str = "jit-partial-*.so";

/// The directory is made when it gets its first file. No file that was there before is ever removed, since a copy of an
/// earlier recording may need it.
pub(crate) struct ImageDirectory {
    /// The path is absolute, so that viewers find the images from any working directory.
    pub(crate) path: PathBuf,
    new_files: Mutex<Vec<PathBuf>>,
}

impl ImageDirectory {
    pub(crate) fn beside(recording: &Path) -> Result<Self> {
        let name = recording.file_name().ok_or_else(|| Error::new(recording, "not a file name"))?;
        let parent = directory_of(recording).canonicalize().in_file(recording)?;
        let path = with_suffix(&parent.join(name), IMAGE_DIRECTORY_SUFFIX);
        let directory = Self { path, new_files: Mutex::default() };
        directory.require_trusted()?;
        Ok(directory)
    }

    /// In a place such as `/tmp`, another user can make the directory first, and fill it with links.
    fn require_trusted(&self) -> Result<()> {
        let Ok(metadata) = self.path.symlink_metadata() else { return Ok(()) };
        let owner = metadata.uid();
        let owner_of_parent = directory_of(&self.path).metadata().in_file(&self.path)?.uid();
        if ![0, rustix::process::geteuid().as_raw(), owner_of_parent].contains(&owner) {
            let cause = format!("it belongs to user {owner}; remove it, or choose another name with -o");
            return Err(Error::new(&self.path, cause));
        }
        Ok(())
    }

    /// How many of the files that have been written are no longer there.
    pub(crate) fn count_removed(&mut self) -> u64 {
        let files = self.new_files.get_mut().unwrap_or_else(PoisonError::into_inner);
        files.iter().filter(|file| !file.exists()).count() as u64
    }

    /// Whether the file system has little room left.
    pub(crate) fn is_nearly_full(&self) -> bool {
        const LITTLE_ROOM: u64 = 8 << 20;
        let disk = rustix::fs::statvfs(directory_of(&self.path));
        disk.is_ok_and(|disk| disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < LITTLE_ROOM)
    }

    /// Writes a file in the directory or below it. A file's name is derived from its contents, so an existing file of
    /// the right size is left alone.
    pub(crate) fn write(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        // Images reveal code, so like the recording they are for their owner alone.
        let mut builder = DirBuilder::new();
        builder.mode(0o700).recursive(true).create(&self.path).in_file(&self.path)?;
        self.require_trusted()?;
        if path.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() == bytes.len() as u64) {
            return Ok(());
        }
        builder.create(directory_of(path)).in_file(&self.path)?;
        whole_file::write(path, TEMPORARY_NAME, 0o666, |file| write_sparse(file, bytes)).in_file(path)?;
        self.new_files.lock().unwrap_or_else(PoisonError::into_inner).push(path.to_owned());
        Ok(())
    }

    pub(crate) fn remove_new_files(&mut self) {
        for file in self.new_files.get_mut().unwrap_or_else(PoisonError::into_inner) {
            let _ = fs::remove_file(file);
        }
        // This succeeds only if the directory is empty.
        let _ = fs::remove_dir(&self.path);
    }
}

/// Leaves a hole for each block of zeros, such as the gap between two functions.
fn write_sparse(file: &File, bytes: &[u8]) -> io::Result<()> {
    const BLOCK: usize = 4096;
    let are_holes: Vec<bool> = bytes.chunks(BLOCK).map(|block| block == [0; BLOCK]).collect();
    let mut start = 0;
    for run in are_holes.chunk_by(|a, b| a == b) {
        let is_hole = run[0];
        let end = bytes.len().min(start + run.len() * BLOCK);
        if !is_hole {
            file.write_all_at(&bytes[start..end], start as u64)?;
        }
        start = end;
    }
    file.set_len(bytes.len() as u64)
}
