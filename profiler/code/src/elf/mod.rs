//! ELF files: executables, libraries, and the files that stand for JIT code.

mod binary;
mod debug_file;
mod debug_sections;
mod embedded;
mod fde_index;
mod frames;
mod go_table;
mod labels;
mod lines;
mod segments;
mod symbols;

pub use binary::Binary;
pub use debug_file::{DebugFile, build_id_path, debuginfod_entry, same_build_id, split_hex};
pub use segments::{ExportedSymbol, exported_symbols};
