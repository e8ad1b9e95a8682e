//! Reads perf recordings, works out which JIT code was where and when, unwinds every sample, and writes the
//! result back as a recording that any viewer can show. This is the library behind the `jitperf` command.
//!
//! ```no_run
//! use std::path::Path;
//!
//! let summary = jitperf_profile::inject(Path::new("perf.data"), Path::new("jit.data"), &Default::default())?;
//! eprintln!("{summary}");
//! # Ok::<(), jitperf_profile::Error>(())
//! ```

// What the files say.
mod jit;
mod mapped_file;
mod native;
mod perf_data;
mod processes;

// Putting them together.
mod arch;
mod census;
mod session;
mod timeline;
mod unwind;

// What can be done with the result.
mod archive;
mod check;
mod compare;
mod export;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod inject;
mod listing;
mod model;
mod read;

// Shared by all of the above.
mod contents;
mod error;
mod options;
mod parallel;
mod roots;
mod staged;
mod summary;
mod text;

pub use archive::archive;
pub use check::{Checked, check};
pub use compare::{Comparison, Disagreement, compare};
pub use error::Error;
pub use export::export_elf;
pub use inject::{inject, keep_previous};
pub use listing::list_dump;
pub use model::{Frame, FrameKind, Profile, Sample, Thread};
pub use native::preload_kernel_symbols;
pub use options::Options;
pub use summary::{Finding, Summary};
pub use text::printable;
