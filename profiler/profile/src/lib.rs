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

// The engine's sinks.
mod archive;
mod check;
mod convert;
mod inject;
mod read;

// What else can be done with a file.
mod compare;
mod export;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod listing;

// Shared by all of the above.
mod error;
mod model;
mod options;
mod staged;
mod summary;
mod wording;

use std::borrow::Cow;

pub use archive::archive;
pub use check::{Checked, check};
pub use compare::{Comparison, Disagreement, compare};
pub use error::Error;
pub use export::export_elf;
pub use inject::inject;
pub use listing::list_dump;
pub use model::{Frame, FrameKind, Profile, Sample, Thread};
pub use options::Options;
pub use summary::{Finding, Summary};

/// Escapes the characters that would act on a terminal, break a line or reorder the text around them.
pub fn printable(name: &str) -> Cow<'_, str> {
    jitperf_code::text::printable(name)
}

/// For jitperf's own crates; no part of the stable interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::convert::Converter;
    pub use crate::read::{read_stacks, stacks_of};
    pub use crate::staged::{StagedFile, is_being_written};
    pub use crate::wording::summarise;

    /// A fault that only the recorder can know of.
    pub fn fault(file: &std::path::Path, cause: String, remedy: &str) -> crate::Finding {
        crate::Finding::fault(file, cause, remedy)
    }
}
