//! Native code: finding the recorded binaries, and their unwind rules, symbols and lines.

mod binary;
mod find;
mod frames;
mod kernel;
mod lines;
mod symbols;
mod vdso;

pub(crate) use binary::Binary;
pub(crate) use find::{Binaries, build_id_path};
pub use kernel::preload_kernel_symbols;
pub(crate) use kernel::{KALLSYMS, KernelSymbols};
pub(crate) use symbols::demangle;
