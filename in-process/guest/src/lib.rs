//! How jitperf's libraries live in a process that is not theirs: they leave each thread as they found it,
//! survive a fork at any moment, and print without doing harm.
//!
//! This crate is internal to jitperf, and has no stable interface.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod linux;
mod slot;

#[cfg(target_os = "linux")]
pub use linux::*;
pub use slot::Slot;
