//! What can be wrong with a dump or a perf map. These are plain values, and other crates put them into words.

use std::io;
use std::path::{Path, PathBuf};

use jitdump_format::ErrorKind;

/// A problem, and where it is.
#[derive(Debug)]
pub struct Finding<P = Problem> {
    /// The file that has the problem.
    pub file: PathBuf,
    /// The offset in the file, unless the problem concerns the whole file.
    pub offset: Option<u64>,
    /// What is wrong.
    pub problem: P,
}

impl<P> Finding<P> {
    /// A finding at `offset`, which may be a number or `None`.
    pub fn new(file: &Path, offset: impl Into<Option<u64>>, problem: P) -> Self {
        Self { file: file.to_owned(), offset: offset.into(), problem }
    }

    /// The same finding, with its problem wrapped in another type.
    pub fn map<Q>(self, wrap: impl FnOnce(P) -> Q) -> Finding<Q> {
        Finding { file: self.file, offset: self.offset, problem: wrap(self.problem) }
    }
}

/// What is wrong with a dump or a perf map.
#[derive(Debug)]
pub enum Problem {
    /// The file cannot be opened, or cannot be read further.
    Unreadable(io::Error),
    /// The dump has no bytes.
    EmptyDump,
    /// The file does not start with a valid header.
    NoHeader(ErrorKind),
    /// The dump has more loads and moves than this limit.
    TooManyLoads(usize),

    /// Some bytes are not a valid record.
    Damage(jitdump_format::Error),
    /// The dump is damaged in this many more places than are listed.
    FurtherDamage(u64),
    /// This many functions exceed [`MAX_CODE_SIZE`](crate::MAX_CODE_SIZE).
    TooLarge(u64),
    /// This many records have an unknown id.
    UnknownRecords(u64),
    /// The header has this unknown version.
    Version(u32),
    /// The header has these flags, of which some are unknown.
    UnknownFlags(u64),
    /// The addresses of source lines are too high by the offset that old versions of perf needed.
    LinesTooHigh,
    /// This many lines of a perf map cannot be parsed.
    MalformedLines(u64),
}

/// Counts the places that have one problem, so that the problem is reported once.
#[derive(Clone, Copy, Default)]
pub struct Occurrences {
    count: u64,
    first_offset: u64,
}

impl Occurrences {
    /// Counts one more place, which is at `offset` in the file.
    pub fn add(&mut self, offset: u64) {
        if self.count == 0 {
            self.first_offset = offset;
        }
        self.count += 1;
    }

    /// The finding at the first offset, if any place has the problem. `problem` gets the count.
    pub fn finding<P>(self, file: &Path, problem: impl FnOnce(u64) -> P) -> Option<Finding<P>> {
        (self.count > 0).then(|| Finding::new(file, self.first_offset, problem(self.count)))
    }
}
