//! The usual destination: a perf.data that is whole at any moment, and the stacks for its flame graph.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use jitperf_code::KernelSymbols;
use jitperf_convert::{Converter, StagedFile};
use jitperf_engine::live::LiveFiles;
use jitperf_engine::{Census, Engine, Process, Sink, Unwound};
use jitperf_perf_data::{Event, Features, Record, Schema};
use jitperf_profile::{Summary, summarise};
use jitperf_stacks::{Collector, Detail, Keep, Stacks, Wanted};
use jitperf_target::Target;

use super::Destination;
use crate::runtimes::Watchers;

/// A recorder that is killed loses about this much.
const BETWEEN_FLUSHES: Duration = Duration::from_millis(250);

pub(crate) struct Recording<'a> {
    path: &'a Path,
    schema: Schema,
    converter: Converter,
    collector: Collector,
    watchers: Watchers,
    last_flush: Instant,
    has_failed: bool,
}

pub(crate) struct Recorded {
    pub(crate) stacks: Stacks,
    pub(crate) summary: Summary,
    /// The processes that had not ended when the sampling did.
    pub(crate) survivors: Vec<Target>,
    /// Why the last samples could not be written.
    pub(crate) failure: Option<anyhow::Error>,
}

impl<'a> Recording<'a> {
    pub(crate) fn new(
        staged: &StagedFile,
        path: &'a Path,
        schema: &Schema,
        features: &Features,
        watchers: Watchers,
    ) -> Result<Self> {
        let kernel = || KernelSymbols::read(&Default::default(), true, None);
        let collector = Collector::new((schema, features), Wanted::new(Detail::Names, Keep::Bounded), kernel);
        Ok(Self {
            path,
            schema: schema.clone(),
            converter: Converter::live(schema, features, staged, path)?,
            collector,
            watchers,
            last_flush: Instant::now(),
            has_failed: false,
        })
    }

    fn flush(&mut self) -> Result<()> {
        self.last_flush = Instant::now();
        if self.has_failed {
            return Ok(());
        }
        Ok(self.converter.flush().inspect_err(|_| self.has_failed = true)?)
    }
}

impl Sink for Recording<'_> {
    fn sample(&mut self, unwound: &Unwound<'_>) {
        self.converter.sample(unwound);
        self.collector.sample(unwound);
        self.watchers.sample(unwound);
    }

    fn record(&mut self, record: &Record, event: &Event<'_>) {
        self.converter.record(record, event);
        self.watchers.record(record, event);
    }

    fn settled(&mut self, time: u64) {
        self.converter.settled(time);
    }

    fn process_ended(&mut self, process: &Process) {
        self.converter.process_ended(process);
        self.watchers.process_ended(process);
    }
}

impl Destination for Recording<'_> {
    type Outcome = Recorded;

    fn after_round(&mut self, _: &mut Engine<LiveFiles>) -> Result<()> {
        if self.last_flush.elapsed() >= BETWEEN_FLUSHES && self.converter.batch_size() > 0 {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn finish(mut self, census: Census, is_success: bool) -> Recorded {
        if is_success {
            self.converter.note_success();
        }
        let failure = self.flush().err();
        let mut summary = summarise(census, self.path, &self.schema);
        summary.findings.extend(self.converter.take_findings());
        summary.findings.extend(self.watchers.unswitched.findings(self.path));
        Recorded {
            stacks: self.collector.take(),
            summary,
            survivors: self.watchers.tidier.into_survivors(),
            failure,
        }
    }
}
