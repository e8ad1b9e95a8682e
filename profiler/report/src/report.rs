//! The chosen samples of a profile, and the warnings about them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use indexmap::IndexSet;
use jitperf_code::text::printable;
use jitperf_stacks::{StackSample, Stacks, State};

use crate::select::{self, Selection};
use crate::{Amount, Error, Format, ReportOptions, View, output};

/// The chosen samples of a profile, ready to be written in any format.
#[derive(Debug)]
pub struct Report<'a> {
    pub(crate) stacks: &'a Stacks,
    pub(crate) options: &'a ReportOptions,
    pub(crate) selection: Selection,
    warnings: Mutex<IndexSet<String>>,
}

impl<'a> Report<'a> {
    /// Chooses the samples. It is an error if a process, a thread or an event that was asked for has none.
    pub fn new(stacks: &'a Stacks, options: &'a ReportOptions) -> Result<Self, Error> {
        let selection = Selection::new(stacks, options)?;
        Ok(Self { stacks, options, selection, warnings: Mutex::default() })
    }

    /// Fails if the filters leave nothing to show in this format, or if a function that they choose has no sample.
    pub fn require_matches(&self, format: Format) -> Result<(), Error> {
        let options = self.options;
        if !options.names_functions() && options.ignore.is_empty() && options.states.is_empty() {
            return Ok(());
        }
        let view = View::new(self, format);
        if let Some(wanted) = options.chosen_functions().find(|wanted| view.names.search(wanted).is_empty()) {
            return Err(Error::NoMatch { kind: "function", wanted: wanted.clone(), present: Vec::new() });
        }
        if view.samples().next().is_none() {
            let needs_wall = !self.selection.has_waits
                && options.states.first().is_some_and(|&state| state != State::Running);
            return Err(if needs_wall { Error::NoWaiting } else { Error::NothingLeft });
        }
        Ok(())
    }

    /// Every warning so far. Most come up only while the report is written.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.options.event.is_none()
            && let Some(warning) = select::other_events(self.stacks, &self.selection.event.name)
        {
            warnings.push(warning);
        }
        warnings.extend(self.warnings.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned());
        warnings
    }

    /// Writes the report. Names from the profiled program stay text in every format.
    pub fn write(&self, format: Format, out: impl Write) -> io::Result<()> {
        let mut out = io::BufWriter::new(out);
        (format.spec().write)(View::new(self, format), &mut out)?;
        out.flush()
    }

    /// Writes the report to a file, which appears whole or not at all. A name that ends in `.gz` gets gzip.
    /// A recording is never overwritten.
    pub fn save(&self, format: Format, path: &Path) -> Result<(), Error> {
        output::save_as(format, path, |out| self.write(format, out))
    }

    pub(crate) fn warn(&self, warning: &str) {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).insert(printable(warning).into());
    }

    pub(crate) fn title(&self) -> Cow<'_, str> {
        printable(self.options.title.as_deref().unwrap_or_else(|| self.busiest_process()))
    }

    pub(crate) fn busiest_process(&self) -> &str {
        let mut amounts = BTreeMap::<&str, Amount>::new();
        for sample in self.samples() {
            let thread = &self.stacks.threads[sample.thread as usize];
            *amounts.entry(&thread.process_name).or_default() += self.amount(sample);
        }
        amounts.into_iter().max_by_key(|&(_, amount)| amount).map_or("no samples", |(name, _)| name)
    }

    /// The chosen samples of the threads' own time, and of any other state that was asked for.
    pub(crate) fn samples(&self) -> impl Iterator<Item = &StackSample> {
        let is_counted = |state: State| state.is_of_thread() || self.options.states.contains(&state);
        self.samples_in_any_state().filter(move |sample| is_counted(sample.state))
    }

    /// The samples of the chosen event, threads and tasks.
    pub(crate) fn samples_in_any_state(&self) -> impl Iterator<Item = &StackSample> {
        self.stacks.samples.iter().filter(|sample| self.selection.has(sample))
    }

    /// What a sample adds to a share. It weighs its period, or 1 if all periods are equal.
    pub(crate) fn amount(&self, sample: &StackSample) -> Amount {
        let samples = u64::from(sample.count);
        let weight = if self.selection.event.has_equal_periods() { samples } else { sample.weight };
        Amount { weight, samples }
    }
}
