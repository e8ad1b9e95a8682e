//! What can be wrong with a dump or a perf map. The wording is elsewhere.

use std::io;
use std::path::{Path, PathBuf};

use jitdump_format::ErrorKind;

#[derive(Debug)]
pub struct Finding<P = Problem> {
    pub file: PathBuf,
    pub offset: Option<u64>,
    pub problem: P,
}

impl<P> Finding<P> {
    pub fn new(file: &Path, offset: impl Into<Option<u64>>, problem: P) -> Self {
        Self { file: file.to_owned(), offset: offset.into(), problem }
    }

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

/// Counts the places that have one problem, so that it is reported once.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    count: u64,
    first: u64,
}

impl Tally {
    pub fn add(&mut self, offset: u64) {
        self.first = if self.count == 0 { offset } else { self.first };
        self.count += 1;
    }

    /// The finding, placed at the first offset. `problem` gets the count.
    pub fn finding<P>(self, file: &Path, problem: impl FnOnce(u64) -> P) -> Option<Finding<P>> {
        (self.count > 0).then(|| Finding::new(file, self.first, problem(self.count)))
    }
}
