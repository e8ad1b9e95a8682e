use std::fmt;

/// Something in a dump that cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Error {
    /// Where the damage starts, in bytes from the start of the file.
    pub offset: u64,
    /// How many bytes were passed over to reach the next whole record, or the end.
    pub skipped: u64,
    /// The cause.
    pub kind: ErrorKind,
}

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The file ends before its header does.
    ShortHeader,
    /// The file does not start with jitdump's magic number.
    NotJitdump,
    /// The file ends before the record does.
    Truncated,
    /// Another record starts inside this one.
    Torn,
    /// The record's fields do not agree with its size.
    Malformed,
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ShortHeader => "the file is too short for a jitdump header",
            Self::NotJitdump => "not a jitdump: the magic number is missing",
            Self::Truncated => "the file ends in the middle of a record",
            Self::Torn => "a record is torn: another one starts inside it",
            Self::Malformed => "these bytes are not a valid record",
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "offset {} ({0:#x}): {}", self.offset, self.kind)
    }
}

impl std::error::Error for Error {}
