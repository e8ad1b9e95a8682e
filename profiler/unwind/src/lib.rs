//! Walks a stack by unwind rules, with no I/O.
//!
//! The caller supplies the registers, the [`Memory`] and the [`Rules`]. framehop would be the natural library,
//! but it has no i686, and tracks too few registers for signal frames and realigned stacks. It also falls back
//! to frame pointers without saying so.
//!
//! A frame's CFA, or canonical frame address, is the stack pointer that its caller had before the call.
#![allow(missing_docs, reason = "an item whose name says it all has no comment")]
#![forbid(unsafe_code)]

mod arch;
mod memory;
mod registers;
mod rule;
#[cfg(test)]
mod tests;
mod walk;

pub use arch::{Arch, Machine};
pub use memory::{Memory, StackCopy};
pub use registers::{CodeAddress, Registers};
pub use rule::Rule;
pub use walk::{CodeAtAddress, CodeOrigin, End, Rules, UnwoundFrame, walk};
