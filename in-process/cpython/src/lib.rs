//! Reads the frames of a CPython thread that stands still: in a signal handler, at a ptrace stop, or while it
//! is blocked. No part of the stable interface.
//!
//! A [`Walker`] turns them into [`Message`]s for the engine, which leave a process through [`Lanes`]. A walk
//! calls nothing in the interpreter, takes no lock and allocates nothing. The kernel does every read, so no
//! state of the interpreter can make it crash.
#![doc(hidden)]
#![cfg(target_os = "linux")]

mod chain;
mod code;
mod interpreter;
mod lanes;
mod layout;
mod lines;
mod memory;
mod message;
mod sys;
mod text;
mod thread_name;
mod threads;
mod walker;

pub use interpreter::{Interpreter, Unknown};
pub use lanes::{Lane, Lanes};
pub use lines::Lines;
pub use message::{Code, EPOCH, Entry, Message, Moment, Outcome, RECORD_KIND, Walk};
pub use sys::now;
pub use threads::Thread;
pub use walker::Walker;

/// The signal that tells of a sample. It is ignored wherever nothing handles it.
pub const SIGNAL: i32 = libc::SIGURG;
/// The variable in which the recorder gives the name of its [`Lanes`], a space, and a path to them.
pub const VARIABLE: &str = "JITPERF_PYTHON";
/// A process that handles the signal says so by mapping the start of the lanes as code, which the kernel tells
/// the recorder. One whose interpreter is [`Unknown`] maps this offset.
pub const REFUSAL_OFFSET: u64 = 1 << 16;
