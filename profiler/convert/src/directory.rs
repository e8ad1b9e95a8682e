//! The directory beside a recording, with the ELF files that it needs.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use jitperf_code::roots::{directory_of, with_suffix};
use jitperf_engine::mapped_file::IMAGE_DIRECTORY_SUFFIX;
use jitperf_profile::{Error, InFile, Result};

/// Absolute, so that viewers find the images from any directory.
fn image_directory(recording: &Path) -> Result<PathBuf> {
    let name = recording.file_name().ok_or_else(|| Error::new(recording, "not a file name"))?;
    Ok(with_suffix(
        &directory_of(recording).canonicalize().in_file(recording)?.join(name),
        IMAGE_DIRECTORY_SUFFIX,
    ))
}

/// It is made when it gets its first file. No file that was there is ever removed: a copy of an earlier
/// recording may need it.
pub(crate) struct Directory {
    pub(crate) path: PathBuf,
    new_files: Mutex<Vec<PathBuf>>,
}

impl Directory {
    pub(crate) fn beside(recording: &Path) -> Result<Self> {
        let directory = Self { path: image_directory(recording)?, new_files: Mutex::default() };
        directory.require_trusted()?;
        Ok(directory)
    }

    /// In a place such as `/tmp`, another user can make the directory first, and fill it with links.
    fn require_trusted(&self) -> Result<()> {
        let Ok(owner) = self.path.symlink_metadata().map(|found| found.uid()) else { return Ok(()) };
        let of_parent = directory_of(&self.path).metadata().in_file(&self.path)?.uid();
        if ![0, rustix::process::geteuid().as_raw(), of_parent].contains(&owner) {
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

    /// Then names count for more than code, which takes most of an image's room. Zeros take none.
    pub(crate) fn is_nearly_full(&self) -> bool {
        const LITTLE: u64 = 8 << 20;
        let disk = rustix::fs::statvfs(directory_of(&self.path));
        disk.is_ok_and(|disk| disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < LITTLE)
    }

    /// The path says what is in the file, so one that exists and is whole is left alone.
    pub(crate) fn write(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        // Images reveal code, so like the recording they are for their owner alone.
        let mut builder = DirBuilder::new();
        builder.mode(0o700).recursive(true).create(&self.path).in_file(&self.path)?;
        self.require_trusted()?;
        if path.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() == bytes.len() as u64) {
            return Ok(());
        }
        builder.create(directory_of(path)).in_file(&self.path)?;
        write_sparse(path, bytes).inspect_err(|_| drop(fs::remove_file(path))).in_file(path)?;
        self.new_files.lock().unwrap_or_else(PoisonError::into_inner).push(path.to_owned());
        Ok(())
    }

    pub(crate) fn remove_new_files(&mut self) {
        for file in self.new_files.get_mut().unwrap_or_else(PoisonError::into_inner) {
            let _ = fs::remove_file(file);
        }
        // This succeeds only if it is empty.
        let _ = fs::remove_dir(&self.path);
    }
}

/// Leaves holes for the gaps between functions. The file has its full size only once it is whole.
fn write_sparse(path: &Path, bytes: &[u8]) -> io::Result<()> {
    const BLOCK: usize = 4096;
    // What is there may be a link, which is not to be followed.
    let _unless_there_is_none = fs::remove_file(path);
    let file = File::create_new(path)?;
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
