//! Places samples on the timeline, and finds the sampling interval that the viewer measures weights in.

use jitperf_stacks::{Node, StackSample, State};
use rustc_hash::FxHashMap;

use crate::View;

const MILLISECOND: u64 = 1_000_000;

pub(super) fn milliseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / MILLISECOND as f64
}

/// Times are in nanoseconds.
pub(super) struct Timing {
    /// The time of the first sample, unless samples have no times.
    start: Option<u64>,
    /// It is 0 if the recording does not say when it was made.
    pub(super) start_since_1970: u64,
    pub(super) interval: u64,
    /// The weight of a sample that stands for one interval.
    pub(super) weight_of_interval: f64,
}

impl Timing {
    /// The samples must be in order of time.
    pub(super) fn new(view: &View, samples: &[(&StackSample, Node)]) -> Self {
        let event = &view.report.selection.event;
        let mut times = samples.iter().map(|(sample, _)| sample.time);
        let has_times = times.clone().any(|time| time > 0);
        let start = if has_times { times.next() } else { None };
        let start_since_1970 = match (start, view.report.stacks.epoch_offset) {
            (Some(start), Some(offset)) => offset.wrapping_add(start),
            _ => 0,
        };
        let intervals = if event.counts_time() { periods_while_running(samples) } else { gaps(samples) };
        let interval = median_above_zero(intervals).unwrap_or(MILLISECOND);
        let weighs_nanoseconds = event.counts_time() && !event.has_equal_periods();
        let weight_of_interval = if weighs_nanoseconds {
            interval as f64
        } else {
            let total = view.total();
            total.weight as f64 / total.samples.max(1) as f64
        };
        Self { start, start_since_1970, interval, weight_of_interval }
    }

    /// A sample's time from the start of the timeline. Samples without times are one interval apart.
    pub(super) fn time_of(&self, sample: &StackSample, position: usize) -> u64 {
        match self.start {
            Some(start) => sample.time - start,
            None => (position as u64).saturating_mul(self.interval),
        }
    }
}

fn periods_while_running(samples: &[(&StackSample, Node)]) -> Vec<u64> {
    let running = samples.iter().filter(|(sample, _)| sample.state == State::Running);
    running.map(|(sample, _)| sample.weight / u64::from(sample.count.max(1))).collect()
}

/// The times from each sample to the next of the same thread.
fn gaps(samples: &[(&StackSample, Node)]) -> Vec<u64> {
    let mut last_times = FxHashMap::default();
    let mut gaps = Vec::new();
    for (sample, _) in samples {
        if let Some(previous) = last_times.insert(sample.thread, sample.time) {
            gaps.push(sample.time - previous);
        }
    }
    gaps
}

fn median_above_zero(mut values: Vec<u64>) -> Option<u64> {
    values.retain(|&value| value > 0);
    let middle = values.len().checked_sub(1)? / 2;
    let (_, median, _) = values.select_nth_unstable(middle);
    Some(*median)
}
