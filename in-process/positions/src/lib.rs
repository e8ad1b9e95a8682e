//! Turns what runtimes say of their code's source into lines and inlines for the agent.
//!
//! This crate is internal to jitperf, and has no stable interface.

mod dart;
mod line_buffer;
mod table;
mod v8;

pub use dart::{DartCode, DartLog};
pub use line_buffer::LineBuffer;
pub use table::{Frame, Positions};
pub use v8::V8Log;

/// A function that a runtime's log has told of.
pub struct Code<'a> {
    /// As a perf map of the same runtime has it.
    pub name: &'a str,
    /// Of its first instruction.
    pub address: usize,
    /// In bytes.
    pub size: usize,
    /// On which it starts, or 0.
    pub first_line: u32,
    /// Empty if the log has none.
    pub positions: &'a Positions<'a>,
}
