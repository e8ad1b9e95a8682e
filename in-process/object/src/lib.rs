//! Reads the ELF object that a JIT has made: its functions, their source lines and their inlined calls.
//!
//! This crate is internal to jitperf, and has no stable interface.
#![forbid(unsafe_code)]

mod calls;
mod files;
mod image;
mod source;

pub use image::{Elf, Header, Image};
pub use source::{FunctionSource, Source};

type Slice<'a> = gimli::EndianSlice<'a, gimli::NativeEndian>;
type Unit<'a> = gimli::UnitRef<'a, Slice<'a>>;

/// The DWARF is malformed, or beyond a limit. gimli's messages would add tables that every process under the
/// preload library has to relocate.
struct Malformed;

impl From<gimli::Error> for Malformed {
    fn from(_: gimli::Error) -> Self {
        Self
    }
}
