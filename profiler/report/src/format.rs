use std::path::Path;
use std::str::FromStr;

use crate::Error;

/// A kind of report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Tables of the hottest functions and source lines.
    Top,
    /// One `root;…;leaf COUNT` line for each distinct stack.
    Folded,
    /// A self-contained, interactive flame graph.
    Svg,
    /// The Firefox Profiler's processed JSON.
    Firefox,
    /// pprof's gzipped protocol buffer.
    Pprof,
}

impl Format {
    /// The names that [`str::parse`] accepts.
    pub const NAMES: &[&str] = &["top", "folded", "svg", "firefox", "pprof"];

    /// The format that a file's name suggests.
    pub fn of_file(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy();
        match name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.')?.1 {
            "folded" => Some(Self::Folded),
            "svg" => Some(Self::Svg),
            "json" => Some(Self::Firefox),
            "pb" | "pprof" => Some(Self::Pprof),
            _ => None,
        }
    }

    /// Whether the report shows source lines, which take time to look up.
    pub fn shows_lines(self) -> bool {
        matches!(self, Self::Top | Self::Firefox | Self::Pprof)
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "top" => Ok(Self::Top),
            "folded" => Ok(Self::Folded),
            "svg" => Ok(Self::Svg),
            "firefox" => Ok(Self::Firefox),
            "pprof" => Ok(Self::Pprof),
            _ => Err(Error::UnknownFormat(name.to_owned())),
        }
    }
}
