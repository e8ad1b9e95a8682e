//! What is known of native and JIT code: its unwind rules and its names.
//!
//! Nothing here knows of processes or samples. An ELF file, a logged function and the kernel are each a
//! [`Module`]. A dump and a perf map are each a [`CodeLog`], which can be read while it grows.
#![forbid(unsafe_code)]

mod elf;
mod finding;
mod jit;
mod kernel;
mod module;
mod numba;
pub mod roots;
pub mod text;

pub use elf::{
    Binary, DebugFile, ExportedSymbol, build_id_path, debuginfod_entry, exported_symbols, same_build_id,
    split_hex,
};
pub use finding::{Finding, Occurrences, Problem};
pub use jit::{
    Change, CodeLog, CodeMove, DumpReader, Effect, ElfParts, JitFunction, MAX_CODE_SIZE, PerfMapReader,
    PlaceInDump, Richness,
};
pub use kernel::{KALLSYMS, KernelSymbols};
pub use module::{Detail, Module, ModuleId, Symbol, is_placeholder};
