//! Reads and writes `.eh_frame`, DWARF's encoding of frames.

mod constants;
mod program;
#[cfg(feature = "eh-frame")]
mod read;
#[cfg(feature = "eh-frame")]
mod row;
mod table;
mod write;

pub use program::Program;
#[cfg(feature = "eh-frame")]
pub use row::frame_of_row;
pub use table::{Fde, Table};
pub use write::{Pointers, Writer, write_header};
