//! The jitdump format, in which a JIT tells Linux perf about its code. No I/O, no copying.
//!
//! ```
//! use jitdump_format::{Dump, Endian, Header, Load, Record, Writer};
//!
//! let mut writer = Writer::new(Vec::new(), Endian::NATIVE);
//! writer.header(&Header::new(62, 1234, 0));
//! let load = Load { pid: 1234, tid: 1234, vma: 0x1000, code_addr: 0x1000, code_index: 0, name: b"f", code: &[0xc3] };
//! writer.load(1, &load);
//! let bytes = writer.into_inner();
//!
//! let entry = Dump::parse(&bytes)?.records().next().unwrap()?;
//! assert_eq!(entry.record, Record::Load(load));
//! # Ok::<(), jitdump_format::Error>(())
//! ```
#![forbid(unsafe_code)]

pub mod doorbell;
mod endian;
mod error;
mod inlines;
mod mark;
mod perf_map;
mod read;
mod record;
mod relocate;
mod write;

pub use endian::Endian;
pub use error::{Error, ErrorKind};
pub use inlines::{InlineError, InlineInfo, InlineStack, Inlines, SourceFrame};
pub use inlines::{InlineTable, Position};
pub use mark::{INTERPRETED, Logging, Span, THREAD_NAME};
pub use perf_map::PerfMapLine;
pub use read::{DebugEntries, DebugInfo, Dump, Entry, Record, Records};
pub use record::{DebugEntry, Header, Load, Move, UnwindingInfo};
pub use relocate::relocate;
pub use write::{DebugInfoWriter, Sink, Writer};
