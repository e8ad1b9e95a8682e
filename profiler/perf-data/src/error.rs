//! What can be wrong with a recording.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// Why a recording cannot be read at all.
#[derive(Debug)]
pub struct Error {
    pub file: PathBuf,
    pub fault: Fault,
}

#[derive(Debug)]
pub enum Fault {
    Io(io::Error),
    /// An offset in the file, and what is wrong there.
    Header(u64, &'static str),
}

impl Error {
    pub(crate) fn header(file: &Path, offset: u64, cause: &'static str) -> Self {
        Self { file: file.to_owned(), fault: Fault::Header(offset, cause) }
    }

    pub(crate) fn io(file: &Path) -> impl FnOnce(io::Error) -> Self {
        |error| Self { file: file.to_owned(), fault: Fault::Io(error) }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::Header(_, cause) => f.write_str(cause),
        }
    }
}

/// Something that ends a recording early. The records before the damage are used, and `skipped` bytes are not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    /// The header promises more than the file has.
    Unfinished,
    /// A record is cut off, or has an impossible size.
    Record { skipped: u64 },
    /// A compressed record cannot be unpacked.
    Compressed { skipped: u64 },
}
