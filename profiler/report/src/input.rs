//! Reads a recording, a pprof file, or a folder of periods.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use jitperf_profile::{ReadOptions, read_stacks};
use jitperf_stacks::{Stacks, TimeBound, Wanted, Window};

use crate::pprof::PprofFile;
use crate::{Error, periods};

/// What was read.
pub struct Input {
    /// The samples in the window.
    pub stacks: Stacks,
    /// What to tell the user about them.
    pub summary: String,
}

impl Input {
    /// No period is longer. So a file that starts more than this before a window cannot reach into the window.
    pub const LONGEST_PERIOD: Duration = Duration::from_secs(3600);

    /// A pprof file has no time for each sample, so it counts as a whole if its middle lies in the window.
    pub fn read(path: &Path, options: &ReadOptions, wanted: Wanted) -> Result<Self, Error> {
        let input = if !Self::is_pprof(path) {
            let (stacks, summary) = read_stacks(path, options, wanted).map_err(Error::Recording)?;
            Self { stacks, summary: summary.to_string() }
        } else if path.is_dir() {
            Self::read_folder(path, wanted.window)?
        } else {
            periods::read(&[path.to_owned()], wanted.window)?
        };
        check_window(&input.stacks, wanted.window)
            .map_err(|cause| Error::Read(path.to_owned(), cause.into()))?;
        Ok(input)
    }

    /// Whether a path is a pprof file, or a folder of those.
    pub fn is_pprof(path: &Path) -> bool {
        is_pprof_file(path) || (path.is_dir() && !is_recording_folder(path))
    }

    /// Whether a path is a folder of periods, or one period under the name that it was given.
    pub fn is_of_periods(path: &Path) -> bool {
        Self::is_pprof(path) && (path.is_dir() || periods::start_in_name(path).is_some())
    }

    fn read_folder(path: &Path, window: Window) -> Result<Self, Error> {
        let failed = |cause: String| Error::Read(path.to_owned(), cause);
        let files = periods::pprof_files(path).map_err(|error| failed(error.to_string()))?;
        if files.is_empty() {
            return Err(failed(format!(
                "has no file that ends in {}, and is no recording of perf's",
                periods::ENDING
            )));
        }
        periods::read(&files, window)
    }
}

/// A pipe is not looked into, since that would use up its first bytes.
fn is_pprof_file(path: &Path) -> bool {
    let mut start = [0; 8];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && PprofFile::may_start_with(start)
}

/// `perf record` can write a folder, whose main file has this name.
fn is_recording_folder(path: &Path) -> bool {
    path.join("data").exists()
}

/// Fails if the window has no samples, or cannot be placed in the recording.
fn check_window(stacks: &Stacks, window: Window) -> Result<(), &'static str> {
    if stacks.samples.is_empty() {
        let is_narrowed = window.from.is_some() || window.to.is_some();
        if is_narrowed {
            return Err("has no samples between --from and --to");
        }
        return Ok(());
    }
    let is_date = |bound| matches!(bound, Some(TimeBound::Since1970(_)));
    if stacks.epoch_offset.is_none() && (is_date(window.from) || is_date(window.to)) {
        return Err("does not say when it was made; give --from and --to in seconds from its start");
    }
    Ok(())
}
