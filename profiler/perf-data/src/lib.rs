//! perf's records and its file format, in and out.
//!
//! A [`Record`] is bytes and a time, so that unknown kinds pass through. A [`Schema`] turns one into an
//! [`Event`], and makes the records that jitperf adds.
#![allow(missing_docs, reason = "an item whose name says it all has no comment")]
#![forbid(unsafe_code)]

mod annotations;
mod attr;
mod cursor;
mod error;
mod event;
mod features;
mod header;
mod make;
mod open;
mod order;
mod record;
mod sample;
mod sample_builder;
mod schema;
mod stall;
mod stream;
#[cfg(test)]
mod tests;
mod write;

pub use annotations::{Origin, State, Verdict};
pub use attr::{Attr, Unit};
pub use error::{Damage, Error, Fault};
pub use event::{BuildId, DeferredChain, Event, FileIdentity, Mmap, Task, TimeConversion};
pub use features::{Features, Host};
pub use open::Recording;
pub use order::{DamagedFile, Order};
pub use record::{Record, kind};
pub use sample::{CONTEXT_KERNEL, CONTEXT_USER, Mode, Sample, UserState};
pub use sample_builder::SampleBuilder;
pub use schema::Schema;
pub use stall::Stall;
pub use write::{Rounds, Writer};

/// The first bytes of a little-endian recording.
pub const MAGIC: &[u8] = b"PERFILE2";
/// The pid that perf gives the kernel's mappings.
pub const KERNEL_PID: u32 = u32::MAX;
/// The name of the kernel's mapping, whose offset is the address of `_text`.
pub const KERNEL_TEXT: &[u8] = b"[kernel.kallsyms]_text";
