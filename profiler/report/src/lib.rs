//! Reports on [`Stacks`](jitperf_stacks::Stacks): tables, folded stacks, a flame graph, Firefox Profiler files and
//! pprof.
//!
//! An [`Input`] reads the stacks, and a [`Report`] chooses among their samples. For each [`Format`], the report makes
//! a view, which is a tree of the frames that are shown. The format's writer works from that view, so a filter
//! holds for every format.
//!
//! ```no_run
//! use jitperf_report::{Format, Input, Report, ReportOptions};
//!
//! let format = Format::Svg;
//! let input = Input::read("perf.data".as_ref(), &Default::default(), format.wanted())?;
//! Report::new(&input.stacks, &ReportOptions::default())?.save(format, "flamegraph.svg".as_ref())?;
//! # Ok::<(), jitperf_report::Error>(())
//! ```
#![forbid(unsafe_code)]

// From a file to the samples that were asked for, and on to the frames that are shown.
mod input;
mod names;
mod periods;
mod report;
mod select;
mod sources;
mod view;

// What is written.
mod annotate;
mod diff;
mod firefox;
mod folded;
mod pprof;
mod svg;
mod tables;

// Shared by all of the above.
mod amount;
mod breakdown;
mod error;
mod format;
mod options;
mod output;

use amount::Amount;
pub use annotate::{Annotation, annotate};
pub use diff::{Diff, DiffOptions};
pub use error::Error;
pub use format::Format;
pub use input::Input;
pub use options::{ReportOptions, Subject};
pub use output::replace;
pub use periods::{period_files, period_name};
pub use report::Report;
pub use sources::SourceMaps;
pub use tables::{Row, Table};
use view::{Shape, View};
