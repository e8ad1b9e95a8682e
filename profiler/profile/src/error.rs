//! The error of reading or writing a file.

use std::fmt;
use std::path::{Path, PathBuf};

use jitperf_code::text::printable_path;
use jitperf_perf_data::Fault;

/// Why a file could not be read or written at all.
#[derive(Debug)]
pub struct Error {
    file: PathBuf,
    offset: Option<u64>,
    cause: String,
    closed_pipe: bool,
}

/// The result of reading or writing a file.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error about `file` as a whole.
    pub fn new(file: &Path, cause: impl fmt::Display) -> Self {
        Self { file: file.to_owned(), offset: None, cause: cause.to_string(), closed_pipe: false }
    }

    pub(crate) fn at(file: &Path, offset: u64, cause: impl fmt::Display) -> Self {
        Self { offset: Some(offset), ..Self::new(file, cause) }
    }

    /// Whether the reader of the output went away, as `head` does.
    pub fn is_closed_pipe(&self) -> bool {
        self.closed_pipe
    }
}

impl From<jitperf_perf_data::Error> for Error {
    fn from(jitperf_perf_data::Error { file, fault }: jitperf_perf_data::Error) -> Self {
        let offset = if let Fault::Header(offset, _) = fault { Some(offset) } else { None };
        Self { offset, ..Self::new(&file, fault) }
    }
}

impl From<jitperf_code::Finding> for Error {
    fn from(finding: jitperf_code::Finding) -> Self {
        let crate::Finding { file, offset, cause, .. } = finding.into();
        Self { offset, ..Self::new(&file, cause) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_place(f, &self.file, self.offset)?;
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Error {}

/// Writes the start of a message, which says where the trouble is.
pub(crate) fn write_place(f: &mut fmt::Formatter<'_>, file: &Path, offset: Option<u64>) -> fmt::Result {
    write!(f, "{}: ", printable_path(file))?;
    if let Some(offset) = offset {
        write!(f, "offset {offset} ({offset:#x}): ")?;
    }
    Ok(())
}

/// Names the file in an I/O error.
pub trait InFile<T> {
    /// Turns an I/O error into an [`Error`] about `file`.
    fn in_file(self, file: &Path) -> Result<T>;
}

impl<T> InFile<T> for std::io::Result<T> {
    fn in_file(self, file: &Path) -> Result<T> {
        self.map_err(|error| Error {
            closed_pipe: error.kind() == std::io::ErrorKind::BrokenPipe,
            ..Error::new(file, error)
        })
    }
}
