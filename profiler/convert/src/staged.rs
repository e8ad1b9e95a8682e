//! An output that gets its name only when it is ready, and that one writer has at a time.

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
    pub(crate) file: File,
    partial: PathBuf,
}

impl StagedFile {
    /// Refuses a path that is one of the files of `input`.
    pub fn create(path: &Path, input: Option<&Recording>) -> Result<Self> {
        let partial = with_suffix(path, ".partial");
        let identity = |path: &Path| path.metadata().ok().as_ref().map(identity);
        let files = input.iter().flat_map(|input| input.files().map(|(path, _)| path).chain([&*input.path]));
        let mut inputs = files.filter_map(identity);
        if inputs.any(|input| [identity(path), identity(&partial)].contains(&Some(input))) {
            return Err(Error::new(
                path,
                "this would overwrite the input; choose another name for the output",
            ));
        } else if path == Path::new("-") || path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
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
        let _some_file_systems_have_no_locks = file.lock();
        let staged = Self { path: path.to_owned(), file, partial };
        // In this order, another writer is found under one of its two names.
        if is_being_written(path) || !staged.is_at(&staged.partial) {
            return Err(Error::new(path, IN_USE));
        }
        Ok(staged)
    }

    fn is_at(&self, path: &Path) -> bool {
        let (Ok(ours), Ok(found)) = (self.file.metadata(), path.symlink_metadata()) else { return false };
        identity(&ours) == identity(&found)
    }

    /// Gives the file its name.
    pub fn commit(&self) -> Result<()> {
        if !self.is_at(&self.partial) {
            return Err(Error::new(&self.partial, "it has been removed or replaced"));
        }
        fs::rename(&self.partial, &self.path).in_file(&self.path)
    }

    /// If the finished file is not under its name, finds it or writes it again, and says where it is.
    pub fn recover(&self) -> Result<Option<PathBuf>> {
        if self.is_at(&self.path) {
            return Ok(None);
        }
        let moved = fs::read_link(format!("/proc/self/fd/{}", self.file.as_raw_fd())).unwrap_or_default();
        if self.is_at(&moved) && !self.is_at(&self.partial) {
            return Ok(Some(moved));
        }
        let lost = |error| {
            Error::new(&self.path, format!("it has been removed, and cannot be written again: {error}"))
        };
        self.write_again().map(Some).map_err(lost)
    }

    /// Under its name, or under a new one if another file has that.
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
        if self.is_at(&self.partial) {
            let _ = fs::remove_file(&self.partial);
        }
    }
}

/// Whether a [`StagedFile`] has this path now.
pub fn is_being_written(path: &Path) -> bool {
    open_regular(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
}

fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}
