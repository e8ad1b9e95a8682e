//! An output that gets its name only when it is ready, and that one writer has at a time.
//!
//! Other files are written in one call of [`jitperf_target::whole_file::write`]. A recording cannot be: it stays open for
//! a whole run, is locked against a second writer, and goes on growing after it has got its name.

use std::fs::{self, File, Metadata};
use std::io::{self, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use jitperf_code::roots::{directory_of, with_suffix};
use jitperf_perf_data::Recording;
use jitperf_profile::{Error, InFile, Result};
use jitperf_target::contents::open_regular;

const IN_USE: &str = "another jitperf is writing it; wait for that, or choose another name with -o";

/// An output that is written as `NAME.partial`, and gets its name when it is complete. Its writer holds a lock on it.
pub struct StagedFile {
    path: PathBuf,
    file: File,
    partial: PathBuf,
}

impl StagedFile {
    /// Refuses a path that is one of the files of `input`.
    pub fn create(path: &Path, input: Option<&Recording>) -> Result<Self> {
        let partial = with_suffix(path, ".partial");
        if input.is_some_and(|input| is_part_of(input, path) || is_part_of(input, &partial)) {
            return Err(Error::new(
                path,
                "this would overwrite the input; choose another name for the output",
            ));
        }
        if path == Path::new("-") || path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(Error::new(path, "the output must be a regular file"));
        }
        let create = || File::options().read(true).write(true).create_new(true).mode(0o600).open(&partial);
        let file = match create() {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                if is_being_written(&partial) {
                    return Err(Error::new(path, IN_USE));
                }
                // What an interrupted run left behind is replaced, so it does not pile up.
                fs::remove_file(&partial).and_then(|()| create()).in_file(&partial)?
            }
            created => created.in_file(path)?,
        };
        // Some file systems have no locks, which is no reason to fail.
        let _ = file.lock();
        let staged = Self { path: path.to_owned(), file, partial };
        // Another writer may rename its file at any moment. `NAME.partial` was checked first, so one check finds it.
        if is_being_written(path) || !staged.is_found_at(&staged.partial) {
            return Err(Error::new(path, IN_USE));
        }
        Ok(staged)
    }

    /// The name that the file is to have.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn file(&self) -> &File {
        &self.file
    }

    fn is_found_at(&self, path: &Path) -> bool {
        let Ok(ours) = self.file.metadata() else { return false };
        path.symlink_metadata().is_ok_and(|found| is_same_file(&ours, &found))
    }

    /// Gives the file its name.
    pub fn commit(&self) -> Result<()> {
        if !self.is_found_at(&self.partial) {
            return Err(Error::new(&self.partial, "it has been removed or replaced"));
        }
        fs::rename(&self.partial, &self.path).in_file(&self.path)
    }

    /// If the finished file is not under its name, finds it or writes it again, and says where it is.
    pub fn recover(&self) -> Result<Option<PathBuf>> {
        if self.is_found_at(&self.path) {
            return Ok(None);
        }
        let moved = fs::read_link(format!("/proc/self/fd/{}", self.file.as_raw_fd())).unwrap_or_default();
        if self.is_found_at(&moved) && !self.is_found_at(&self.partial) {
            return Ok(Some(moved));
        }
        let lost = |error| {
            Error::new(&self.path, format!("it has been removed, and cannot be written again: {error}"))
        };
        self.write_again().map(Some).map_err(lost)
    }

    /// Copies the open file to its name, or to a new name if another file has taken that.
    fn write_again(&self) -> io::Result<PathBuf> {
        let directory = directory_of(&self.path);
        fs::create_dir_all(directory)?;
        let prefix = with_suffix(self.path.file_name().unwrap_or_default().as_ref(), ".");
        let mut copy = tempfile::Builder::new().prefix(&prefix).tempfile_in(directory)?;
        (&self.file).rewind()?;
        io::copy(&mut &self.file, copy.as_file_mut())?;
        match copy.persist_noclobber(&self.path) {
            Ok(_) => Ok(self.path.clone()),
            Err(taken) => Ok(taken.file.keep()?.1),
        }
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        if self.is_found_at(&self.partial) {
            let _ = fs::remove_file(&self.partial);
        }
    }
}

/// Whether the writer of a [`StagedFile`] holds the lock on this file.
pub fn is_being_written(path: &Path) -> bool {
    open_regular(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
}

/// Whether `path` leads to the recording, or to one of the files that it consists of.
fn is_part_of(recording: &Recording, path: &Path) -> bool {
    let Ok(found) = path.metadata() else { return false };
    let mut parts = recording.files().map(|(part, _)| part).chain([&*recording.path]);
    parts.any(|part| part.metadata().is_ok_and(|part| is_same_file(&part, &found)))
}

fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    a.dev() == b.dev() && a.ino() == b.ino()
}
