//! Puts what the engine has found into words: a cause, and a remedy.

mod files;
mod samples;

pub use files::of_engine;
pub use samples::summarise;
