//! Periods, which are pprof files that each cover a stretch of time. A folder has them under their start times.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use jitperf_code::text::counted;
use jitperf_stacks::Window;

use crate::pprof::{Merger, PprofFile};
use crate::{Error, Input};

pub(crate) const ENDING: &str = ".pb.gz";

/// The file name of the period that starts at a time, such as `2026-01-31T12-00-00.000Z.pb.gz`. Names sort as
/// times do.
pub fn period_name(start: SystemTime) -> String {
    format!("{}{ENDING}", humantime::format_rfc3339_millis(start)).replace(':', "-")
}

pub(crate) fn start_in_name(path: &Path) -> Option<SystemTime> {
    let (date, time) = path.file_name()?.to_str()?.strip_suffix(ENDING)?.split_once('T')?;
    humantime::parse_rfc3339(&format!("{date}T{}", time.replace('-', ":"))).ok()
}

/// The pprof files in a folder, sorted by name.
pub(crate) fn pprof_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.to_string_lossy().to_lowercase().ends_with(ENDING) {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

/// The files in a folder whose names come from [`period_name`], oldest first.
pub fn period_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    Ok(pprof_files(folder)?.into_iter().filter(|path| start_in_name(path).is_some()).collect())
}

/// Adds up the periods whose middles lie in the window. Of several files, a damaged one is left out with a warning.
pub(crate) fn read(files: &[PathBuf], window: Window) -> Result<Input, Error> {
    let mut reader = PeriodReader { window, times: None, merger: Merger::default(), periods: 0 };
    let mut summary = String::new();
    for path in files {
        if let Err(cause) = reader.add(path) {
            let error = Error::Read(path.clone(), cause);
            if files.len() == 1 {
                return Err(error);
            }
            summary += &format!("warning: {error}; it is left out\n");
        }
    }
    summary += &counted(reader.periods, "period");
    let stacks = reader.merger.finish();
    if stacks.epoch_offset.is_some()
        && let Some(span) = &stacks.span
    {
        let date =
            |time| humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_nanos(time));
        summary += &format!(", from {} to {}", date(*span.start()), date(*span.end()));
    }
    Ok(Input { stacks, summary })
}

struct PeriodReader {
    window: Window,
    /// The window in nanoseconds since 1970, once the first file has shown when the profile starts.
    times: Option<Range<u64>>,
    merger: Merger,
    /// How many have been added.
    periods: u64,
}

impl PeriodReader {
    fn add(&mut self, path: &Path) -> Result<(), String> {
        if self.is_ruled_out_by_name(path) {
            return Ok(());
        }
        let file = PprofFile::read(path)?;
        let Range { start, end } = file.times();
        let times = self.times.get_or_insert_with(|| self.window.on_clock(start, 0));
        if times.contains(&start.midpoint(end)) {
            self.merger.add(&file)?;
            self.periods += 1;
        }
        Ok(())
    }

    /// Whether a file starts so far from the window that it need not be opened.
    fn is_ruled_out_by_name(&self, path: &Path) -> bool {
        let start = start_in_name(path).and_then(|start| start.duration_since(SystemTime::UNIX_EPOCH).ok());
        let (Some(start), Some(times)) = (start, &self.times) else { return false };
        let latest_end = start + Input::LONGEST_PERIOD;
        start >= Duration::from_nanos(times.end) || latest_end < Duration::from_nanos(times.start)
    }
}
