//! Reads the frames of a CPython thread that stands still.
//!
//! [`Cpython::identify`] finds the interpreter and its layout, once for each process. [`CpythonWalker`] then reads
//! frames at each sample, and the engine decodes the line tables that it has sent with [`Lines`].
//!
//! [`AsyncioReader`] and [`Gil`] tell the recorder what tasks and threads wait for, while the process runs on.
#![allow(missing_docs, reason = "an item whose name says it all has no comment")]
#![cfg(target_os = "linux")]

mod asyncio;
mod chain;
mod code;
mod dict;
mod gil;
mod interpreter;
mod layout;
mod lines;
mod text;
mod thread_name;
mod threads;
mod walker;

pub use asyncio::{AsyncioLoop, AsyncioReader};
pub use gil::Gil;
pub use interpreter::{Cpython, UnknownCpython};
pub use lines::Lines;
pub use walker::CpythonWalker;

/// The id of the runtime.
pub const ID: &str = "cpython";
