//! Which functions are inlined where.
//!
//! The encoding is that of the JITDebugInfo2 extension:
//!
//! 1. Four `u64`: the code's address, and the numbers of rows, positions and strings.
//! 2. Rows of two `u32`: a code offset and a position. They ascend, and each holds until the next.
//! 3. Positions of seven `u32`: the caller's position, the name, the file, the function's first line and
//!    column, and the line and column. Names and files are numbers of strings.
//! 4. Strings, each ending in a NUL.
//!
//! The extension makes a record of that, which perf warns about and some readers stop at. So we write it at the
//! end of a debug record, followed by its size as a `u32` and by [`TAIL_MAGIC`]. Both forms are read.

mod error;
mod read;
mod write;

pub use error::InlineError;
pub use read::{InlineInfo, InlineStack, Inlines, SourceFrame};
pub use write::InlineTable;

/// It comes last and has no zero byte, so that release 0.1.0 does not take the record for one of Node 20's, in
/// which every entry ends in a NUL.
pub(crate) const TAIL_MAGIC: &[u8; 8] = b"Inlines2";
pub(crate) const TAIL_FOOTER_SIZE: usize = 4 + TAIL_MAGIC.len();
pub(crate) const COUNTS_SIZE: usize = 32;
const ROW_SIZE: usize = 8;
const POSITION_SIZE: usize = 28;

/// A line of a function, as the dump has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The position from which the function is called, if it is inlined.
    pub caller: u32,
    /// The function's name, as a reference into the table's text.
    pub name: u32,
    /// The source file, as a reference into the table's text.
    pub file: u32,
    /// The line at which the function starts.
    pub first_line: u32,
    /// The line within the file.
    pub line: u32,
    /// The column within the line.
    pub column: u32,
}

impl Position {
    /// In place of a caller, a file, or a row's position.
    pub const NONE: u32 = u32::MAX;
}
