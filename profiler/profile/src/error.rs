use std::fmt;
use std::path::{Path, PathBuf};

use crate::text::printable_path;

/// Why a file could not be read or written at all.
#[derive(Debug)]
pub struct Error {
    file: PathBuf,
    offset: Option<u64>,
    cause: String,
    closed_pipe: bool,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(file: &Path, cause: impl fmt::Display) -> Self {
        Self { file: file.to_owned(), offset: None, cause: cause.to_string(), closed_pipe: false }
    }

    pub(crate) fn at(file: &Path, offset: u64, cause: impl fmt::Display) -> Self {
        Self { offset: Some(offset), ..Self::new(file, cause) }
    }

    /// Whether the reader of the output went away, as `head` does.
    pub fn is_closed_pipe(&self) -> bool {
        self.closed_pipe
    }

    pub(crate) fn into_fault(self, remedy: &str) -> crate::Finding {
        crate::Finding { offset: self.offset, ..crate::Finding::fault(&self.file, self.cause, remedy) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_place(f, &self.file, self.offset)?;
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Error {}

pub(crate) fn write_place(f: &mut fmt::Formatter<'_>, file: &Path, offset: Option<u64>) -> fmt::Result {
    write!(f, "{}: ", printable_path(file))?;
    offset.map_or(Ok(()), |offset| write!(f, "offset {offset} ({offset:#x}): "))
}

/// Names the file in an I/O error.
pub(crate) trait InFile<T> {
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
