//! Writes the files from which other programs read a recording: a perf.data in which any viewer shows JIT code and
//! whole stacks, the ELF files that the perf.data refers to, and an archive for another machine.
//!
//! ```no_run
//! use std::path::Path;
//!
//! use jitperf_convert::{StackCopies, inject};
//! use jitperf_profile::ReadOptions;
//!
//! let (input, output) = (Path::new("perf.data"), Path::new("jit.data"));
//! let summary = inject(input, output, &ReadOptions::default(), StackCopies::Unwind)?;
//! eprintln!("{summary}");
//! # Ok::<(), jitperf_profile::Error>(())
//! ```

// One module for each command.
mod archive;
mod compare;
mod export;
mod inject;

// The converter, which `inject` and the recorder share, and its parts.
mod binaries;
mod converter;
mod directory;
mod grouping;
mod image;
mod in_place;
mod keep_stacks;
mod mappings;
mod staged;
mod synthetic;
mod viewer;

pub use archive::archive;
pub use compare::{Comparison, Disagreement, compare};
pub use converter::Converter;
pub use export::{Exported, export_elf};
pub use inject::{StackCopies, inject};
pub use staged::{StagedFile, is_being_written};
