use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use jitperf_code::roots::with_suffix;
use jitperf_perf_data::Recording;

use crate::Error;
use crate::error::{InFile, Result};

/// An output that is written as `NAME.partial`, and gets its name when it is complete.
pub struct StagedFile {
    path: PathBuf,
    pub(crate) file: File,
    partial: PathBuf,
}

impl StagedFile {
    /// Refuses a path that is one of the files of `input`.
    pub fn create(path: &Path, input: Option<&Recording>) -> Result<Self> {
        let partial = with_suffix(path, ".partial");
        let identity = |path: &Path| path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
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
        // What an interrupted run left behind is replaced, so it does not pile up.
        let _ = fs::remove_file(&partial);
        let file = File::options().write(true).create_new(true).mode(0o600).open(&partial).in_file(path)?;
        // This tells `jitperf clean` to leave its ELF files alone.
        let _ = file.try_lock();
        Ok(Self { path: path.to_owned(), file, partial })
    }

    /// Gives the file its name.
    pub fn commit(&self) -> Result<()> {
        fs::rename(&self.partial, &self.path).in_file(&self.path)
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.partial);
    }
}

/// Renames a recording to `NAME.old`, as perf does before it records. It keeps its ELF files.
pub fn keep_previous(recording: &Path) -> Result<()> {
    if !recording.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0) {
        return Ok(());
    }
    let previous = with_suffix(recording, ".old");
    fs::rename(recording, &previous).in_file(&previous)
}
