//! Reads functions, lines and inlined calls from V8's objects, as the releases of Node build them.
//!
//! The preload library uses it when V8 tells of new code, and the recorder when it finds code on the stack of a process that
//! it has attached to. Either way the isolate stands still, and the kernel does every read.
//!
//! This crate is internal to jitperf, and has no stable interface.
#![allow(missing_docs, reason = "an item whose name says it all has no comment")]
#![cfg(target_os = "linux")]

mod code;
mod functions;
mod heap;
mod layout;
mod positions;

pub use code::{Code, CodeKind, CodeSource, SourceFrame};
pub use functions::{Function, Scripts};
pub use heap::Heap;
pub use layout::Layout;
pub use positions::{BYTECODE_SIZES, BytecodeSizes};
