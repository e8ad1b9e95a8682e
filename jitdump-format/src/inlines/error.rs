use std::fmt;

use super::Inlines;

/// Why a function's inline data cannot be used. Its name and its lines still can.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InlineError {
    /// The data ends before all that it announces.
    Truncated,
    /// This code offset lies beyond the end of the code.
    OutsideCode(u32),
    /// This code offset comes after a larger one.
    Unordered(u32),
    /// This is not the number of a position.
    NoSuchPosition(u32),
    /// This is not the number of a string.
    NoSuchString(u32),
    /// The position of this number is among its own callers.
    Cycle(u32),
    /// A stack has more than [`Inlines::MAX_FRAMES`] frames.
    TooDeep,
}

impl fmt::Display for InlineError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the inline data ")?;
        match self {
            Self::Truncated => f.write_str("is cut short"),
            Self::OutsideCode(offset) => write!(f, "has the offset {offset}, beyond the end of the code"),
            Self::Unordered(offset) => write!(f, "has the offset {offset} after a larger one"),
            Self::NoSuchPosition(index) => write!(f, "refers to position {index}, which it does not have"),
            Self::NoSuchString(index) => write!(f, "refers to string {index}, which it does not have"),
            Self::Cycle(index) => write!(f, "has a cycle: position {index} is among its own callers"),
            Self::TooDeep => write!(f, "nests more than {} frames", Inlines::MAX_FRAMES),
        }
    }
}

impl std::error::Error for InlineError {}
