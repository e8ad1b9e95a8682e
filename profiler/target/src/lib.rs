//! The only code that opens or writes the files of another process. No part of the stable interface.
//!
//! The recorder may be root, and the process may be hostile: it chooses its paths, what lies at them and how large that
//! is. So a [`Target`]
//!
//! - resolves every path inside the process's own root, links and `..` included;
//! - looks for files, and makes and removes them, as the process's user;
//! - opens only regular files, without waiting;
//! - takes a file that is known by its name alone only from an owner who could have changed the process anyway.
//!
//! [`contents`] reads files with bounds on their size, and survives a file that shrinks. [`procfs`] and [`memory`] read
//! what the kernel knows of a process.
#![doc(hidden)]

pub mod contents;
mod handle;
pub mod memory;
pub mod procfs;
mod root;
mod sys;
mod target;
mod user;
mod writing;

pub use root::Root;
pub use target::{Inode, Target};
pub use writing::Temporary;
