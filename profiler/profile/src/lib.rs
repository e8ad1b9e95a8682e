//! Reads recordings, dumps and perf maps, and puts into words what is wrong with them.
//!
//! The engine reports its findings as types. This crate gives each a cause and a remedy that a user can act on.

mod check;
mod error;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod listing;
mod options;
mod read;
mod summary;
mod wording;

pub use check::{Checked, check};
pub use error::{Error, InFile, Result};
pub use listing::{ListingFormat, list_dump};
pub use options::ReadOptions;
pub use read::read_stacks;
pub use summary::{Finding, Summary, share};
pub use wording::{of_engine, summarise};
