//! How jitperf's libraries live in a process that is not theirs: they leave each thread as they found it,
//! survive a fork at any moment, and print without doing harm.
//!
//! This crate is internal to jitperf, and has no stable interface.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

mod environment;
mod errno;
mod fork;
mod interruptions;
mod print;
mod shared;
mod slot;

pub use environment::variable;
pub use errno::{SavedErrno, keeping_errno, retry};
pub use fork::{Process, is_vfork_child, process, thread_id};
pub use interruptions::{BlockedSignals, NoCancel, undisturbed};
pub use print::{print, warn};
pub use shared::Shared;
pub use slot::Slot;
