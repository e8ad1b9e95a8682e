//! Walks a stack by unwind rules, with no I/O. No part of the stable interface.
//!
//! The caller supplies the registers, the [`Memory`] and the [`Rules`]. framehop would be the natural library,
//! but it has no i686, and tracks too few registers for signal frames and realigned stacks. It also falls back
//! to frame pointers without saying so.
#![doc(hidden)]
#![forbid(unsafe_code)]

mod arch;
mod memory;
mod registers;
mod rule;
mod walk;

pub use arch::{Arch, Machine};
pub use memory::{Memory, StackCopy};
pub use registers::{CodeAddress, Registers};
pub use rule::Rule;
pub use walk::{Code, End, Frame, Origin, Rules, walk};
