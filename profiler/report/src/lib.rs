//! Reports on [`Stacks`]: a table, folded stacks, a flame graph, Firefox Profiler files and pprof.
#![forbid(unsafe_code)]

// From a file to the samples that were asked for, and on to the frames that are shown.
mod input;
mod names;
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
mod error;
mod format;
mod options;
mod output;
mod tree;

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use indexmap::IndexSet;
use jitperf_code::text::printable;
use jitperf_stacks::{Sample, Stacks};

use amount::Amount;
pub use error::Error;
pub use format::Format;
pub use options::Options;
use select::Selection;
use view::{Shape, View};

/// For jitperf's own crates; no part of the stable interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::annotate::annotate;
    pub use crate::diff::Diff;
    pub use crate::input::{Input, period_files, period_name};
    pub use crate::options::Query;
    pub use crate::output::replace;
    pub use crate::tables::{Row, Table};
}

/// The chosen samples of a profile, ready to be written in any format.
#[derive(Debug)]
pub struct Report<'a> {
    stacks: Cow<'a, Stacks>,
    options: &'a Options,
    selection: Selection,
    remarks: Mutex<IndexSet<String>>,
}

impl<'a> Report<'a> {
    /// Chooses the samples. A filter that matches nothing is an error.
    pub fn of_stacks(stacks: Cow<'a, Stacks>, options: &'a Options) -> Result<Self, Error> {
        Ok(Self { selection: Selection::new(&stacks, options)?, stacks, options, remarks: Mutex::default() })
    }

    /// A warning about events that have samples, but were left out without being asked.
    pub fn warning(&self) -> Option<String> {
        self.options
            .event
            .is_none()
            .then(|| select::other_events(&self.stacks, &self.selection.event.name))?
    }

    /// Every warning, including those that came up while the report was written.
    #[doc(hidden)]
    pub fn warnings(&self) -> Vec<String> {
        let remarks = self.remarks.lock().unwrap_or_else(PoisonError::into_inner);
        self.warning().into_iter().chain(remarks.iter().cloned()).collect()
    }

    /// Writes the report. Names from the profiled program stay text in every format.
    pub fn write(&self, format: Format, out: impl Write) -> io::Result<()> {
        let mut out = io::BufWriter::new(out);
        let view = View::new(self, Shape::of(self.options, format), format);
        match format {
            Format::Top => tables::write(&view, &mut out),
            Format::Folded => folded::write(&view, &mut out),
            Format::Svg => svg::write_profile(view, &mut out),
            Format::Firefox => firefox::write(&view, &mut out),
            Format::Pprof => pprof::write(&view, &mut out),
        }?;
        out.flush()
    }

    /// Writes the report to a file, which appears whole or not at all. A name that ends in `.gz` gets gzip.
    /// A recording is never overwritten.
    pub fn save(&self, format: Format, path: &Path) -> Result<(), Error> {
        output::save_as(format, path, |out| self.write(format, out))
    }

    fn warn(&self, remark: &str) {
        self.remarks.lock().unwrap_or_else(PoisonError::into_inner).insert(printable(remark).into());
    }

    fn title(&self) -> Cow<'_, str> {
        printable(self.options.title.as_deref().unwrap_or_else(|| select::busiest_process(self)))
    }

    fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.stacks.samples.iter().filter(|sample| self.selection.has(sample))
    }

    /// Shares follow the periods. Where those are equal, a sample weighs 1.
    fn amount(&self, sample: &Sample) -> Amount {
        let samples = sample.count.into();
        Amount {
            samples,
            weight: if self.selection.event.has_equal_periods() { samples } else { sample.weight },
        }
    }
}
