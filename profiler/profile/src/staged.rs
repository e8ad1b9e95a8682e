use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::Error;
use crate::error::{InFile, Result};
use crate::perf_data::Recording;
use crate::roots::with_suffix;

/// An output that is written as `NAME.partial`, and gets its name when it is complete.
pub(crate) struct StagedFile {
    pub(crate) path: PathBuf,
    pub(crate) file: File,
    partial: PathBuf,
}

impl StagedFile {
    pub(crate) fn create(path: &Path, input: &Recording) -> Result<Self> {
        let partial = with_suffix(path, ".partial");
        let identity = |path: &Path| path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
        let mut inputs = input
            .streams
            .iter()
            .map(|stream| &stream.path)
            .chain([&input.path])
            .filter_map(|path| identity(path));
        if inputs.any(|input| [identity(path), identity(&partial)].contains(&Some(input))) {
            return Err(Error::new(
                path,
                "this would overwrite the input; choose another name for the output",
            ));
        } else if path == Path::new("-") || path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(Error::new(path, "the output must be a regular file"));
        }
        // What an interrupted run left behind is replaced, so it does not pile up.
        let _ = fs::remove_file(&partial);
        let file = File::options().write(true).create_new(true).mode(0o600).open(&partial).in_file(path)?;
        Ok(Self { path: path.to_owned(), file, partial })
    }

    pub(crate) fn commit(&mut self) -> Result<()> {
        fs::rename(&self.partial, &self.path).in_file(&self.path)
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.partial);
    }
}
