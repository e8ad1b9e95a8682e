use std::fmt;

/// Why a description of a function's frames cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// A step makes no sense where it stands.
    Step {
        /// The code offset that the step gives.
        offset: u32,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// An `.eh_frame` is malformed.
    Table {
        /// The offset in the table of the entry at fault.
        offset: usize,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// No FDE of an `.eh_frame` covers any of the code.
    NotCovered {
        /// The address of the code.
        address: u64,
    },
    /// The code is 2 GiB or larger.
    CodeTooLarge,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Step { offset, problem } => write!(f, "the unwind step at code offset {offset} {problem}"),
            Self::Table { offset, problem } => write!(f, "the .eh_frame entry at offset {offset} {problem}"),
            Self::NotCovered { address } => write!(
                f,
                "no FDE in the .eh_frame covers the code at {address:#x}; pass the table relocated, where it lies"
            ),
            Self::CodeTooLarge => f.write_str("the code is too large for unwind rules: the limit is 2 GiB"),
        }
    }
}

impl std::error::Error for Error {}
