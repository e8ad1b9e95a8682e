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

/// A lone number is how many records, lines or functions have the problem.
#[derive(Debug)]
pub enum Problem {
    Unreadable(io::Error),
    EmptyDump,
    NoHeader(ErrorKind),
    TooManyLoads(usize),

    Damage(jitdump_format::Error),
    FurtherDamage(u64),
    TooLarge(u64),
    UnknownRecords(u64),
    Version(u32),
    UnknownFlags(u64),
    LinesTooHigh,
    MalformedLines(u64),
}

/// Counts the places that have one problem, so that the problem is reported once.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    count: u64,
    first_offset: u64,
}

impl Tally {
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
