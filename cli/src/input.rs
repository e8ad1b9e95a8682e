//! The arguments of every subcommand that reads a recording.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use jitperf_profile::ReadOptions;

/// Where a recording's files are, if not where it says.
#[derive(clap::Args)]
pub(crate) struct FileArgs {
    /// A jitdump or perf-PID.map that has moved or has no marker (may be repeated)
    #[arg(long = "dump", value_name = "FILE")]
    dumps: Vec<PathBuf>,
    /// A directory that stands for / of the recorded machine or container
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,
}

impl FileArgs {
    pub(crate) fn into_options(self) -> ReadOptions {
        ReadOptions { dumps: self.dumps, symfs: self.symfs, progress: Some(crate::progress::show) }
    }
}

/// A path as it would be typed in a shell, for the commands that are suggested next.
pub(crate) fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    match jitperf_code::text::printable(&text) {
        Cow::Borrowed(plain) if plain.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c)) => {
            plain.to_owned()
        }
        other => format!("'{}'", other.replace('\'', r"'\''")),
    }
}
