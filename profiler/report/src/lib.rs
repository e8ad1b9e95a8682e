//! Reports on a [`Profile`]: a table, folded stacks, a flame graph, Firefox Profiler files and pprof.
//!
//! ```no_run
//! use jitperf_profile::Profile;
//! use jitperf_report::{Format, Options, Report};
//!
//! let format = Format::Svg;
//! let (profile, _) = Profile::read("perf.data".as_ref(), &Default::default(), format.shows_lines())?;
//! Report::new(&profile, &Options::default())?.save(format, "flamegraph.svg".as_ref())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod amount;
mod calls;
mod error;
mod firefox;
mod folded;
mod format;
mod interpreter;
mod output;
mod pprof;
mod select;
mod svg;
mod top;

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;

use jitperf_profile::Profile;
use jitperf_stacks::{Event, Sample, StackId, Stacks};

use amount::Amount;
pub use error::Error;
pub use format::Format;

/// What a report covers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Only the processes with these ids or names. Empty means all.
    pub processes: Vec<String>,
    /// Only the threads with these ids or names. Empty means all.
    pub threads: Vec<String>,
    /// The event to report on. By default, the first that has samples.
    pub event: Option<String>,
    /// Leaves out the runtime's own frames around JIT frames. A flame graph can switch this later.
    pub fold_interpreter: bool,
    /// The most rows in each table of [`Format::Top`].
    pub rows: usize,
    /// The heading. By default, the name of the busiest process.
    pub title: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        let (processes, threads) = (Vec::new(), Vec::new());
        Self { processes, threads, event: None, fold_interpreter: false, rows: 25, title: None }
    }
}

/// The chosen samples of a profile, ready to be written in any format.
#[derive(Debug)]
pub struct Report<'a> {
    stacks: Cow<'a, Stacks>,
    options: &'a Options,
    event: Event,
    samples: Vec<Sample>,
    interpreter: interpreter::Interpreter,
}

impl<'a> Report<'a> {
    /// Chooses the samples. A filter that matches nothing is an error.
    pub fn new(profile: &'a Profile, options: &'a Options) -> Result<Self, Error> {
        Self::of_stacks(Cow::Owned(jitperf_profile::internal::stacks_of(profile)), options)
    }

    /// For jitperf's own crates; no part of the stable interface.
    #[doc(hidden)]
    pub fn of_stacks(stacks: Cow<'a, Stacks>, options: &'a Options) -> Result<Self, Error> {
        let (event, samples) = select::samples(&stacks, options)?;
        Ok(Self { interpreter: interpreter::Interpreter::find(&stacks), stacks, options, event, samples })
    }

    /// A warning about events that have samples, but were left out without being asked.
    pub fn warning(&self) -> Option<String> {
        self.options.event.is_none().then(|| select::other_events(&self.stacks, &self.event.name))?
    }

    /// Writes the report. Names from the profiled program stay text in every format.
    pub fn write(&self, format: Format, out: impl Write) -> io::Result<()> {
        let mut out = io::BufWriter::new(out);
        match format {
            Format::Top => top::write(self, &mut out),
            Format::Folded => folded::write(self, &mut out),
            Format::Svg => svg::write(self, &mut out),
            Format::Firefox => firefox::write(self, &mut out),
            Format::Pprof => pprof::write(self, &mut out),
        }?;
        out.flush()
    }

    /// Writes the report to a file, which appears whole or not at all. A name that ends in `.gz` gets gzip.
    /// A recording is never overwritten.
    pub fn save(&self, format: Format, path: &Path) -> Result<(), Error> {
        let compress = format != Format::Pprof && path.extension().is_some_and(|ending| ending == "gz");
        output::save(path, |out| match compress {
            true => output::gzip(out, |out| self.write(format, out)),
            false => self.write(format, out),
        })
    }

    fn title(&self) -> &str {
        self.options.title.as_deref().unwrap_or_else(|| select::busiest_process(self))
    }

    /// The frames of a stack, root first.
    fn frames(&self, stack: StackId, fold_interpreter: bool) -> Vec<u32> {
        let stack: Vec<_> = self.stacks.frames_of(stack).collect();
        let mut frames = if fold_interpreter { self.interpreter.fold(&stack) } else { stack };
        frames.reverse();
        frames
    }

    /// Shares follow the periods. Where those are equal, a sample weighs 1.
    fn amount(&self, sample: &Sample) -> Amount {
        let samples = sample.count.into();
        Amount { samples, weight: if self.event.has_equal_periods() { samples } else { sample.weight } }
    }

    fn total(&self) -> Amount {
        self.samples.iter().map(|sample| self.amount(sample)).sum()
    }
}
