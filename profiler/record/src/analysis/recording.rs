//! The usual destination: a perf.data that is whole at any moment, and the stacks for its flame graph.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use jitperf_code::KernelSymbols;
use jitperf_engine::live::LiveFiles;
use jitperf_engine::{Census, Engine, Process, Sink, Unwound};
use jitperf_perf_data::{Event, Features, Record, Schema};
use jitperf_profile::Summary;
use jitperf_profile::internal::{Converter, StagedFile, summarise};
use jitperf_stacks::{Collector, Detail, Keep, Stacks, Wanted};
use jitperf_target::Target;

use super::Destination;
use crate::runtimes::{Tidier, Unswitched};

/// A recorder that is killed loses about this much.
const BETWEEN_FLUSHES: Duration = Duration::from_millis(250);

pub(crate) struct Recording<'a> {
    path: &'a Path,
    schema: Schema,
    sinks: (Converter, (Collector, (Tidier, Unswitched))),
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
        tidier: Tidier,
    ) -> Result<Self> {
        let kernel = || KernelSymbols::read(&Default::default(), true, None);
        let collector = Collector::new((schema, features), Wanted::new(Detail::Names, Keep::Bounded), kernel);
        let sinks =
            (Converter::live(schema, features, staged, path)?, (collector, (tidier, Unswitched::default())));
        Ok(Self { path, schema: schema.clone(), sinks, last_flush: Instant::now(), has_failed: false })
    }

    fn flush(&mut self) -> Result<()> {
        self.last_flush = Instant::now();
        if self.has_failed {
            return Ok(());
        }
        Ok(self.sinks.0.flush().inspect_err(|_| self.has_failed = true)?)
    }
}

impl Sink for Recording<'_> {
    fn sample(&mut self, unwound: &Unwound<'_>) {
        self.sinks.sample(unwound);
    }

    fn record(&mut self, record: &Record, event: &Event<'_>) {
        self.sinks.record(record, event);
    }

    fn settled(&mut self, time: u64) {
        self.sinks.settled(time);
    }

    fn process_ended(&mut self, process: &Process) {
        self.sinks.process_ended(process);
    }
}

impl Destination for Recording<'_> {
    type Outcome = Recorded;

    fn after_round(&mut self, _: &mut Engine<LiveFiles>) -> Result<()> {
        if self.last_flush.elapsed() >= BETWEEN_FLUSHES && self.sinks.0.batch_size() > 0 {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn finish(mut self, census: Census, is_success: bool) -> Recorded {
        if is_success {
            self.sinks.0.note_success();
        }
        let failure = self.flush().err();
        let (mut converter, (mut collector, (tidier, unswitched))) = self.sinks;
        let mut summary = summarise(census, self.path, &self.schema);
        summary.findings.extend(converter.take_findings());
        summary.findings.extend(unswitched.findings(self.path));
        Recorded { stacks: collector.take(), summary, survivors: tidier.into_survivors(), failure }
    }
}
