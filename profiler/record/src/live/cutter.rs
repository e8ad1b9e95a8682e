//! The destination that cuts the stream of samples into periods.

use std::collections::BTreeSet;
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::Result;
use jitperf_code::KernelSymbols;
use jitperf_engine::live::LiveFiles;
use jitperf_engine::{Census, Engine, Process, Sink, Unwound};
use jitperf_perf_data::{Event, Features, Record, Schema};
use jitperf_profile::summarise;
use jitperf_stacks::{Collector, Detail, Frame, Keep, Stacks, Wanted};
use jitperf_target::Target;
use rustix::time::ClockId;

use crate::analysis::Destination;
use crate::machine;
use crate::runtimes::Watchers;

/// Faults are judged by their share of the samples, which says little of a few.
const SAMPLES_FOR_WARNINGS: u64 = 500;
/// Each kind is told once, and a log that is kept for weeks gets no more than these.
const MOST_WARNINGS: usize = 50;

pub(super) struct Cutting<'a> {
    pub(super) length: Duration,
    /// With this, each period includes those before it, back to the last time that it was set.
    pub(super) reset: Option<&'a AtomicBool>,
    /// It must not wait for anything.
    pub(super) deliver: &'a (dyn Fn(Stacks) + Sync),
}

pub(super) struct Cutter<'a> {
    cutting: Cutting<'a>,
    schema: Schema,
    collector: Collector,
    watchers: Watchers,
    /// Of the current period, on the samples' clock.
    start: u64,
    /// Since the last look for faults.
    samples: u64,
    warnings: Sender<String>,
    /// Whether the user has been told of folded calls.
    has_folded: bool,
    /// Each file and remedy that has been told.
    told: BTreeSet<(PathBuf, String)>,
}

impl<'a> Cutter<'a> {
    pub(super) fn new(
        schema: &Schema,
        features: &Features,
        cutting: Cutting<'a>,
        watchers: Watchers,
        warnings: Sender<String>,
    ) -> Self {
        let kernel = || KernelSymbols::read(&Default::default(), true, None);
        let collector =
            Collector::new((schema, features), Wanted::new(Detail::Frugal, Keep::Bounded), kernel);
        Self {
            cutting,
            schema: schema.clone(),
            collector,
            watchers,
            start: machine::now(ClockId::Monotonic),
            samples: 0,
            warnings,
            has_folded: false,
            told: BTreeSet::new(),
        }
    }

    /// Ends the period if `time` lies beyond it. Periods that passed while the recorder was stopped are left out.
    fn reach(&mut self, time: u64) {
        let (length, passed) = (self.cutting.length.as_nanos() as u64, time.saturating_sub(self.start));
        if passed >= length {
            self.cut(self.start + length);
            self.start += passed - passed % length;
        }
    }

    fn cut(&mut self, end: u64) {
        let collector = &mut self.collector;
        let mut stacks = if self.cutting.reset.is_some() { collector.peek() } else { collector.take() };
        if stacks.has_folded_calls && !mem::replace(&mut self.has_folded, true) {
            let _ = self.warnings.send(format!(
                "there are too many distinct stacks, so the rarest calls become {}",
                Frame::RARE_CALLS
            ));
        }
        stacks.span = Some(self.start..=end.max(self.start));
        // The machine's date may be set at any time.
        stacks.epoch_offset =
            Some(machine::now(ClockId::Realtime).wrapping_sub(machine::now(ClockId::Monotonic)));
        (self.cutting.deliver)(stacks);
    }

    fn warn_of(&mut self, census: Census) {
        let period = Path::new("the recent samples");
        let findings = summarise(census, period, &self.schema)
            .findings
            .into_iter()
            .chain(self.watchers.unswitched.findings(period));
        for fault in findings.filter(|finding| finding.is_fault) {
            if self.told.len() < MOST_WARNINGS && self.told.insert((fault.file.clone(), fault.remedy.clone()))
            {
                let _ = self.warnings.send(fault.to_string());
            }
        }
    }
}

impl Sink for Cutter<'_> {
    fn sample(&mut self, unwound: &Unwound<'_>) {
        self.reach(unwound.sample.time);
        self.collector.sample(unwound);
        self.watchers.sample(unwound);
        self.samples += 1;
    }

    fn record(&mut self, record: &Record, event: &Event<'_>) {
        self.watchers.record(record, event);
    }

    fn process_ended(&mut self, process: &Process) {
        self.watchers.process_ended(process);
    }
}

impl Destination for Cutter<'_> {
    /// The processes that had not ended when the sampling did.
    type Outcome = Vec<Target>;

    fn after_round(&mut self, engine: &mut Engine<LiveFiles>) -> Result<()> {
        if self.cutting.reset.is_some_and(|reset| reset.swap(false, Relaxed)) {
            self.collector.take();
        }
        // A sample that is still waiting counts in the period in which it comes, so that it holds up no others.
        self.reach(engine.horizon());
        if self.samples >= SAMPLES_FOR_WARNINGS {
            self.samples = 0;
            self.warn_of(engine.take_census());
        }
        Ok(())
    }

    fn finish(mut self, census: Census, _: bool) -> Vec<Target> {
        let longest = self.start + self.cutting.length.as_nanos() as u64;
        self.cut(machine::now(ClockId::Monotonic).min(longest));
        self.warn_of(census);
        self.watchers.tidier.into_survivors()
    }
}
