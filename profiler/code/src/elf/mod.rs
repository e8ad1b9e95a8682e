//! ELF files: executables, libraries, and the files that stand for JIT code.

mod binary;
mod debug_file;
mod debug_sections;
mod fde_index;
mod frames;
mod labels;
mod lines;
mod segments;
mod symbols;

pub use binary::Binary;
pub use debug_file::{DebugFile, build_id_path, same_build_id, split_hex};
