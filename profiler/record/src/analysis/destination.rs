//! Where the engine's samples go.

use std::path::Path;

use anyhow::Result;
use jitperf_engine::{Census, Engine, Process, Sink, Unwound};
use jitperf_perf_data::{Event, Record, Schema};
use jitperf_profile::Summary;
use jitperf_profile::summarise;

use crate::setup::{Leftovers, Watchers};

/// Receives the unwound samples of a run, on the engine's thread.
pub trait Destination: Sink {
    /// What the destination has made of the samples in the end.
    type Outcome: Send;

    /// The name by which findings refer to the samples.
    fn name(&self) -> &Path;

    /// Runs each time that the engine has worked through a batch of records, which is at least ten times a second.
    /// An error ends the sampling.
    fn after_round(&mut self, progress: &mut Progress<'_>) -> Result<()>;

    /// Runs after the last sample. `is_success` says whether the program and its sampling have both ended well.
    fn finish(self, summary: Summary, is_success: bool) -> Self::Outcome;
}

/// What a [`Destination`] may ask of the engine between two rounds.
pub struct Progress<'a> {
    engine: &'a mut Engine,
    watchers: &'a Watchers,
    schema: &'a Schema,
}

impl Progress<'_> {
    /// The time up to which the engine has all records.
    pub fn horizon(&self) -> u64 {
        self.engine.horizon()
    }

    /// Sums up the samples since the last call. Findings refer to those samples by `name`.
    pub fn take_summary(&mut self, name: &Path) -> Summary {
        summary(self.engine.take_census(), name, self.schema, self.watchers)
    }
}

fn summary(census: Census, name: &Path, schema: &Schema, watchers: &Watchers) -> Summary {
    let mut summary = summarise(census, name, schema);
    summary.findings.extend(watchers.nameless.findings(name));
    summary
}

/// A destination, together with the sinks that the recorder needs whatever the destination is.
pub(crate) struct Watched<D> {
    destination: D,
    watchers: Watchers,
    schema: Schema,
}

/// What the engine's thread leaves.
pub(crate) struct Analysed<T> {
    pub(crate) outcome: T,
    pub(crate) leftovers: Leftovers,
}

impl<D: Destination> Watched<D> {
    pub(crate) fn new(destination: D, watchers: Watchers, schema: &Schema) -> Self {
        Self { destination, watchers, schema: schema.clone() }
    }

    pub(super) fn after_round(&mut self, engine: &mut Engine) -> Result<()> {
        self.destination.after_round(&mut Progress { engine, watchers: &self.watchers, schema: &self.schema })
    }

    pub(super) fn finish(self, census: Census, is_success: bool) -> Analysed<D::Outcome> {
        let summary = summary(census, self.destination.name(), &self.schema, &self.watchers);
        Analysed { outcome: self.destination.finish(summary, is_success), leftovers: self.watchers.leftovers }
    }
}

impl<D: Sink> Sink for Watched<D> {
    fn sample(&mut self, unwound: &Unwound<'_>) {
        self.destination.sample(unwound);
        self.watchers.sample(unwound);
    }

    fn record(&mut self, record: &Record, event: &Event<'_>) {
        self.destination.record(record, event);
        self.watchers.record(record, event);
    }

    fn settled(&mut self, time: u64) {
        self.destination.settled(time);
    }

    fn process_ended(&mut self, process: &Process) {
        self.destination.process_ended(process);
        self.watchers.process_ended(process);
    }
}
