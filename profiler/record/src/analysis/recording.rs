//! The usual destination: a perf.data that is whole at any moment, and the stacks for its flame graph.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use jitperf_code::KernelSymbols;
use jitperf_convert::{Converter, StagedFile};
use jitperf_engine::{Process, Sink, Unwound};
use jitperf_perf_data::{Event, Features, Record, Schema};
use jitperf_profile::Summary;
use jitperf_stacks::{Collector, Detail, Keep, Stacks, Wanted};

use super::{Destination, Progress};

/// A recorder that is killed loses the samples of about this long.
const BETWEEN_FLUSHES: Duration = Duration::from_millis(250);

pub(crate) struct RecordingWriter<'a> {
    path: &'a Path,
    converter: Converter,
    collector: Collector,
    last_flush: Instant,
    has_failed: bool,
}

pub(crate) struct Recorded {
    pub(crate) stacks: Stacks,
    pub(crate) summary: Summary,
    /// Why the last samples could not be written.
    pub(crate) failure: Option<anyhow::Error>,
}

impl<'a> RecordingWriter<'a> {
    pub(crate) fn new(
        staged: &StagedFile,
        path: &'a Path,
        schema: &Schema,
        features: &Features,
    ) -> Result<Self> {
        let kernel = KernelSymbols::of_running_kernel;
        let collector = Collector::new(schema, features, Wanted::new(Detail::Names, Keep::Bounded), kernel);
        Ok(Self {
            path,
            converter: Converter::live(schema, features, staged)?,
            collector,
            last_flush: Instant::now(),
            has_failed: false,
        })
    }

    /// Only the first failure is an error. Nothing is written after it.
    fn flush(&mut self) -> Result<()> {
        self.last_flush = Instant::now();
        if self.has_failed {
            return Ok(());
        }
        Ok(self.converter.flush().inspect_err(|_| self.has_failed = true)?)
    }
}

impl Sink for RecordingWriter<'_> {
    fn sample(&mut self, unwound: &Unwound<'_>) {
        self.converter.sample(unwound);
        self.collector.sample(unwound);
    }

    fn record(&mut self, record: &Record, event: &Event<'_>) {
        self.converter.record(record, event);
        self.collector.record(record, event);
    }

    fn settled(&mut self, time: u64) {
        self.converter.settled(time);
    }

    fn process_ended(&mut self, process: &Process) {
        self.converter.process_ended(process);
    }
}

impl Destination for RecordingWriter<'_> {
    type Outcome = Recorded;

    fn name(&self) -> &Path {
        self.path
    }

    fn after_round(&mut self, _: &mut Progress<'_>) -> Result<()> {
        if self.last_flush.elapsed() >= BETWEEN_FLUSHES && self.converter.batch_size() > 0 {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn finish(mut self, mut summary: Summary, is_success: bool) -> Recorded {
        if is_success {
            self.converter.note_success();
        }
        let failure = self.flush().err();
        summary.findings.extend(self.converter.take_findings());
        Recorded { stacks: self.collector.take(), summary, failure }
    }
}
