use std::path::PathBuf;
use std::{fmt, io};

use jitperf_code::text::printable;

use crate::Format;

/// Why there is no report.
#[derive(Debug)]
pub enum Error {
    /// A filter matches no sample.
    NoMatch {
        /// `process`, `thread`, `task`, `event` or `function`.
        kind: &'static str,
        /// What was asked for.
        wanted: String,
        /// What the recording has.
        present: Vec<String>,
    },
    /// No sample passes all filters.
    NothingLeft,
    /// A state was asked for that only `--wall` records.
    NoWaiting,
    /// No format has this name.
    UnknownFormat(String),
    /// The output would replace a recording.
    OutputIsRecording(PathBuf),
    /// The output could not be written.
    Write(PathBuf, io::Error),
    /// The input could not be read, and why.
    Read(PathBuf, String),
    /// The input is no recording that can be used.
    Recording(jitperf_profile::Error),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoMatch { kind, wanted, present } => {
                const SHOWN: usize = 20;
                write!(f, "no samples of {kind} `{}`", printable(wanted))?;
                let shown: Vec<_> = present.iter().take(SHOWN).map(|name| printable(name)).collect();
                if !shown.is_empty() {
                    write!(f, "; choose from {}", shown.join(", "))?;
                }
                if present.len() > SHOWN {
                    write!(f, " and {} more", present.len() - SHOWN)?;
                }
                Ok(())
            }
            Self::NothingLeft => f.write_str("no sample passes the filters"),
            Self::NoWaiting => f.write_str("the recording has no waiting time; record with --wall"),
            Self::UnknownFormat(name) => {
                write!(f, "`{}` is not one of {}", printable(name), Format::ALL.map(Format::name).join(", "))
            }
            Self::OutputIsRecording(path) => {
                write!(f, "{} is a recording; name another file for the report", path.display())
            }
            Self::Write(path, error) => write!(f, "cannot write {}: {error}", path.display()),
            Self::Read(path, cause) => write!(f, "{}", printable(&format!("{}: {cause}", path.display()))),
            Self::Recording(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Error {}
