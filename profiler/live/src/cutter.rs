//! The destination that cuts the stream of samples into periods.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::Result;
use jitperf_code::KernelSymbols;
use jitperf_engine::{Sink, Unwound};
use jitperf_perf_data::{Features, Schema};
use jitperf_profile::Summary;
use jitperf_record::{Destination, Progress, clock};
use jitperf_stacks::{Collector, Detail, Frame, Keep, Stacks, Wanted};

/// Faults are judged by their share of the samples, so we look for faults only once there are this many samples.
const SAMPLES_FOR_WARNINGS: u64 = 500;
/// Each kind of fault gives one warning, and a log that is kept for weeks gets no more than this many.
const MOST_WARNINGS: usize = 50;

pub(super) struct CutterOptions<'a> {
    pub(super) length: Duration,
    /// With this flag, each period includes the periods before it, back to the last time that the flag was set.
    pub(super) reset: Option<&'a AtomicBool>,
    /// Takes each period. It runs on the engine's thread, so it must not wait for anything.
    pub(super) deliver: &'a (dyn Fn(Stacks) + Sync),
}

pub(super) struct PeriodCutter<'a> {
    options: CutterOptions<'a>,
    collector: Collector,
    /// The start of the current period, on the samples' clock.
    start: u64,
    /// The number of samples since the last look for faults.
    samples: u64,
    warnings: Sender<String>,
    /// Whether the user has been told of folded calls.
    has_warned_of_folding: bool,
    /// The file and the remedy of each fault that the user has been warned of.
    reported_faults: BTreeSet<(PathBuf, String)>,
}

impl<'a> PeriodCutter<'a> {
    pub(super) fn new(
        schema: &Schema,
        features: &Features,
        options: CutterOptions<'a>,
        warnings: Sender<String>,
    ) -> Self {
        let kernel = KernelSymbols::of_running_kernel;
        let collector = Collector::new(schema, features, Wanted::new(Detail::Frugal, Keep::Bounded), kernel);
        Self {
            options,
            collector,
            start: clock::now(),
            samples: 0,
            warnings,
            has_warned_of_folding: false,
            reported_faults: BTreeSet::new(),
        }
    }

    /// Ends the period if `time` lies beyond it. Periods that passed while the recorder was stopped are left out.
    fn advance_to(&mut self, time: u64) {
        let length = self.options.length.as_nanos() as u64;
        let passed = time.saturating_sub(self.start);
        if passed >= length {
            self.cut(self.start + length);
            self.start += passed - passed % length;
        }
    }

    /// Delivers the current period, as one that ends at `end`.
    fn cut(&mut self, end: u64) {
        let collector = &mut self.collector;
        let mut stacks = if self.options.reset.is_some() { collector.peek() } else { collector.take() };
        if stacks.has_folded_calls && !self.has_warned_of_folding {
            self.has_warned_of_folding = true;
            let _ = self.warnings.send(format!(
                "there are too many distinct stacks, so the rarest calls become {}",
                Frame::RARE_CALLS
            ));
        }
        stacks.span = Some(self.start..=end.max(self.start));
        // The machine's date may be set at any time.
        stacks.epoch_offset = Some(clock::date().wrapping_sub(clock::now()));
        (self.options.deliver)(stacks);
    }

    fn warn_of(&mut self, summary: &Summary) {
        for fault in summary.findings.iter().filter(|finding| finding.is_fault) {
            if self.reported_faults.len() < MOST_WARNINGS
                && self.reported_faults.insert((fault.file.clone(), fault.remedy.clone()))
            {
                let _ = self.warnings.send(fault.to_string());
            }
        }
    }
}

impl Sink for PeriodCutter<'_> {
    fn sample(&mut self, unwound: &Unwound<'_>) {
        self.advance_to(unwound.sample.time);
        self.collector.sample(unwound);
        self.samples += 1;
    }
}

impl Destination for PeriodCutter<'_> {
    type Outcome = ();

    fn name(&self) -> &Path {
        Path::new("the recent samples")
    }

    fn after_round(&mut self, progress: &mut Progress<'_>) -> Result<()> {
        if self.options.reset.is_some_and(|reset| reset.swap(false, Relaxed)) {
            self.collector.take();
        }
        // A sample that is still waiting counts in the period in which it comes, so that it holds up no others.
        self.advance_to(progress.horizon());
        if self.samples >= SAMPLES_FOR_WARNINGS {
            self.samples = 0;
            self.warn_of(&progress.take_summary(self.name()));
        }
        Ok(())
    }

    fn finish(mut self, summary: Summary, _: bool) {
        let latest_end = self.start + self.options.length.as_nanos() as u64;
        self.cut(clock::now().min(latest_end));
        self.warn_of(&summary);
    }
}
