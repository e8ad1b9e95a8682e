//! Turns an offset in the text that a VM runs into a line of the file that its author wrote.
//!
//! This crate is internal to jitperf, and has no stable interface.

mod index;
mod inline_map;
mod origin;

pub use index::LineIndex;
pub use inline_map::without_parent_steps;
pub use origin::{Origin, Place, SourceFiles};
