//! The destination that cuts the stream of samples into periods.

use std::collections::BTreeSet;
use std::mem;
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
    collector: Collector,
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
        warnings: Sender<String>,
    ) -> Self {
        let kernel = || KernelSymbols::read(&Default::default(), true, None);
        let collector =
            Collector::new((schema, features), Wanted::new(Detail::Frugal, Keep::Bounded), kernel);
        Self {
            cutting,
            collector,
            start: clock::now(),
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
        stacks.epoch_offset = Some(clock::date().wrapping_sub(clock::now()));
        (self.cutting.deliver)(stacks);
    }

    fn warn_of(&mut self, summary: &Summary) {
        for fault in summary.findings.iter().filter(|finding| finding.is_fault) {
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
        self.samples += 1;
    }
}

impl Destination for Cutter<'_> {
    type Outcome = ();

    fn name(&self) -> &Path {
        Path::new("the recent samples")
    }

    fn after_round(&mut self, progress: &mut Progress<'_>) -> Result<()> {
        if self.cutting.reset.is_some_and(|reset| reset.swap(false, Relaxed)) {
            self.collector.take();
        }
        // A sample that is still waiting counts in the period in which it comes, so that it holds up no others.
        self.reach(progress.horizon());
        if self.samples >= SAMPLES_FOR_WARNINGS {
            self.samples = 0;
            self.warn_of(&progress.take_summary(self.name()));
        }
        Ok(())
    }

    fn finish(mut self, summary: Summary, _: bool) {
        let longest = self.start + self.cutting.length.as_nanos() as u64;
        self.cut(clock::now().min(longest));
        self.warn_of(&summary);
    }
}
