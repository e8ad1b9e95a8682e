//! What changed between two profiles.

mod noise;
mod pairing;
mod sides;
mod table;
mod verdicts;

use std::io::{self, Write};
use std::path::Path;

use jitperf_code::text::printable;
use jitperf_stacks::{Frame, SampledEvent, State};

use self::noise::NoiseModel;
pub(crate) use self::noise::{FEWEST_SAMPLES, Weights};
use self::pairing::Pairs;
pub(crate) use self::sides::{Side, Sides};
use self::verdicts::Judge;
use crate::{Amount, Error, Format, Report, View, output};

/// What counts as no change.
#[derive(Clone, Copy, Debug, Default)]
pub struct DiffOptions {
    /// Divides each side's times by the time that it covers, as periods need.
    pub by_the_second: bool,
    /// Divides the later times by the ratio of the typical function.
    pub scales: bool,
}

/// Two reports, with their functions paired up.
pub struct Diff<'a> {
    pub(crate) views: Sides<View<'a>>,
    pub(crate) pairs: Pairs,
    pub(crate) judge: Judge,
    options: DiffOptions,
    /// For each pair of functions, their own time.
    own: Vec<Weights>,
}

impl<'a> Diff<'a> {
    /// Both reports must have samples, and of the same kind of event.
    pub fn new(before: &'a Report<'a>, after: &'a Report<'a>, options: DiffOptions) -> Result<Self, String> {
        require_comparable(&before.selection.event, &after.selection.event)?;
        // The table compares the same stacks as the graph.
        let views = Sides { before: View::new(before, Format::Svg), after: View::new(after, Format::Svg) };
        match (views.before.total().is_zero(), views.after.total().is_zero()) {
            // A function that was chosen may have appeared or vanished.
            (true, true) => return Err("neither side has samples to compare".into()),
            (true, _) if before.samples().next().is_none() => {
                return Err("BEFORE has no samples to compare".into());
            }
            (_, true) if after.samples().next().is_none() => {
                return Err("AFTER has no samples to compare".into());
            }
            _ => {}
        }
        let pairs = Pairs::new(&views);
        let mut own = vec![Weights::default(); pairs.functions.len()];
        for side in Side::BOTH {
            for (sample, node) in views[side].samples() {
                if let Some(function) = views[side].function_at(node) {
                    own[pairs.index_of(side, function)][side] += sample.weight as f64;
                }
            }
        }
        let sampled =
            own.iter().zip(&pairs.functions).filter(|(_, function)| function.name != Frame::UNSAMPLED);
        let sampled: Vec<Weights> = sampled.map(|(&weights, _)| weights).collect();
        let periods = Sides::from_fn(|side| mean_period(views[side].report));
        let noise = NoiseModel::new(&sampled, periods, tick_weight(before).max(tick_weight(after)));
        let unchanged =
            if options.by_the_second { covered_seconds(after) / covered_seconds(before) } else { 1.0 };
        Ok(Self { judge: Judge::new(&sampled, noise, unchanged, options.scales), views, pairs, options, own })
    }

    /// Writes the comparison. It is an error unless the format [can compare](Format::can_compare).
    pub fn write(&self, format: Format, out: impl Write) -> io::Result<()> {
        let mut out = io::BufWriter::new(out);
        let write = format.spec().write_diff.ok_or(io::ErrorKind::Unsupported)?;
        write(self, &mut out)?;
        out.flush()
    }

    /// Writes the comparison to a file, as [`Report::save`] does.
    pub fn save(&self, format: Format, path: &Path) -> Result<(), Error> {
        output::save_as(format, path, |out| self.write(format, out))
    }
}

fn covered_seconds(report: &Report) -> f64 {
    report.stacks.covered.max(1) as f64 / 1e9
}

/// The weight for which one independent sample stands.
fn mean_period(report: &Report) -> f64 {
    report.selection.event.copies.variance_factor() * mean_weight(report)
}

fn tick_weight(report: &Report) -> f64 {
    report.selection.event.copies.samples_in_a_tick() * mean_weight(report)
}

/// The mean weight of a recorded sample. The samples of running threads set it, unless they are not compared.
fn mean_weight(report: &Report) -> f64 {
    let sum_in = |is_counted: &dyn Fn(State) -> bool| -> Amount {
        report.samples().filter(|sample| is_counted(sample.state)).map(Amount::recorded).sum()
    };
    let mut amount = sum_in(&|state| !state.is_of_thread());
    if amount.is_zero() {
        amount = sum_in(&|state| state == State::Running);
    }
    if amount.is_zero() {
        amount = sum_in(&|_| true);
    }
    amount.weight.max(1) as f64 / amount.samples.max(1) as f64
}

/// Events can be compared if both count time, or if they differ only in modifiers such as `:u`.
fn require_comparable(before: &SampledEvent, after: &SampledEvent) -> Result<(), String> {
    let is_same_event = before.name.split(':').next() == after.name.split(':').next();
    if is_same_event || (before.counts_time() && after.counts_time()) {
        return Ok(());
    }
    Err(printable(&format!("one recording counts {}, and the other {}", before.name, after.name)).into())
}
