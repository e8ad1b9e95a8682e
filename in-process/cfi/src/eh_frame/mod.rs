//! Reads and writes `.eh_frame`, DWARF's encoding of frames.

mod program;
mod read;
mod row;
mod write;

pub use program::Program;
pub use read::{Fde, Table};
pub use row::frame_of_row;
pub use write::{Pointers, Writer, write_header};
