//! Reads a recording, a pprof file, or a folder of periods.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use jitperf_code::text::counted;
use jitperf_profile::read_stacks;
use jitperf_stacks::{Stacks, TimeBound, Wanted, Window};

use crate::Error;
use crate::pprof::{Merger, Period};

const ENDING: &str = ".pb.gz";
const GZIP: [u8; 2] = [0x1f, 0x8b];

/// What was read.
pub struct Input {
    /// The samples in the window.
    pub stacks: Stacks,
    /// What to tell the user about them.
    pub summary: String,
}

/// The file of the period that starts at a time, such as `2026-01-31T12-00-00.000Z.pb.gz`. Names sort as times do.
pub fn period_name(start: SystemTime) -> String {
    format!("{}{ENDING}", humantime::format_rfc3339_millis(start)).replace(':', "-")
}

fn start_in_name(path: &Path) -> Option<SystemTime> {
    let (date, time) = path.file_name()?.to_str()?.strip_suffix(ENDING)?.split_once('T')?;
    humantime::parse_rfc3339(&format!("{date}T{}", time.replace('-', ":"))).ok()
}

fn pprof_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|path| path.to_string_lossy().to_lowercase().ends_with(ENDING));
    files.sort();
    Ok(files)
}

/// The files in a folder that are named as [`period_name`] does it, oldest first.
pub fn period_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    Ok(pprof_files(folder)?.into_iter().filter(|path| start_in_name(path).is_some()).collect())
}

impl Input {
    /// The longest period. A file whose name is older than this cannot reach into a window.
    pub const LONGEST_PERIOD: Duration = Duration::from_secs(3600);

    /// A pprof file has no time for each sample, so it counts as a whole if its middle lies in the window.
    pub fn read(path: &Path, options: &jitperf_profile::ReadOptions, wanted: Wanted) -> Result<Self, Error> {
        let failed = |cause: String| Error::Read(path.to_owned(), cause);
        let mut magic = [0; 2];
        let input = if path.is_file()
            && File::open(path).and_then(|mut it| it.read_exact(&mut magic)).is_ok()
            && magic == GZIP
        {
            Self::of_periods(&[path.to_owned()], wanted.window)?
        } else if path.is_dir() && !path.join("data").exists() {
            let files = pprof_files(path).map_err(|error| failed(error.to_string()))?;
            if files.is_empty() {
                return Err(failed(format!(
                    "has no file that ends in {ENDING}, and is no recording of perf's"
                )));
            }
            Self::of_periods(&files, wanted.window)?
        } else {
            let (stacks, summary) = read_stacks(path, options, wanted).map_err(Error::Recording)?;
            Self { stacks, summary: summary.to_string() }
        };
        let mut moments = wanted.window.from.iter().chain(&wanted.window.to);
        if input.stacks.epoch_offset.is_none()
            && !input.stacks.samples.is_empty()
            && moments.any(|it| matches!(it, TimeBound::Since1970(_)))
        {
            return Err(failed(
                "does not say when it was made; give --from and --to in seconds from its start".into(),
            ));
        } else if input.stacks.samples.is_empty() && wanted.window.from.or(wanted.window.to).is_some() {
            return Err(failed("has no samples between --from and --to".into()));
        }
        Ok(input)
    }

    /// Of several files, those that are damaged are passed over.
    fn of_periods(files: &[PathBuf], window: Window) -> Result<Self, Error> {
        let (mut merger, mut times, mut count, mut summary) = (Merger::default(), None, 0, String::new());
        for path in files {
            let start =
                start_in_name(path).and_then(|start| start.duration_since(SystemTime::UNIX_EPOCH).ok());
            let is_far = |(start, times): (Duration, &std::ops::Range<u64>)| {
                start.as_nanos() >= times.end.into()
                    || (start + Self::LONGEST_PERIOD).as_nanos() < times.start.into()
            };
            if start.zip(times.as_ref()).is_some_and(is_far) {
                continue;
            }
            let added = Period::read(path).and_then(|period| {
                let own = period.times();
                let is_wanted = times
                    .get_or_insert_with(|| window.on_clock(own.start, 0))
                    .contains(&own.start.midpoint(own.end));
                if is_wanted { merger.add(&period).map(|()| 1) } else { Ok(0) }
            });
            match added.map_err(|cause| Error::Read(path.clone(), cause)) {
                Ok(added) => count += added,
                Err(error) if files.len() == 1 => return Err(error),
                Err(error) => summary += &format!("warning: {error}; it is left out\n"),
            }
        }
        let stacks = merger.finish();
        summary += &counted(count, "period");
        if let Some(span) = stacks.span.as_ref().filter(|_| stacks.epoch_offset.is_some()) {
            let [from, to] = [span.start(), span.end()].map(|&time| {
                humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_nanos(time))
            });
            summary += &format!(", from {from} to {to}");
        }
        Ok(Self { stacks, summary })
    }
}
