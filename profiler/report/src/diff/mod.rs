//! What changed between two profiles.

mod noise;
mod pairing;
mod sides;

use std::io::{self, Write};
use std::path::Path;

use jitperf_code::text::printable;
use jitperf_stacks::{Frame, SampledEvent};

use self::noise::Measure;
pub(crate) use self::noise::NoiseModel;
use self::pairing::Pairs;
pub(crate) use self::sides::{Side, Sides};
use crate::{Amount, Error, Format, Report, View, output};

/// Two reports, with their functions paired up.
pub struct Diff<'a> {
    pub(crate) views: Sides<View<'a>>,
    pub(crate) pairs: Pairs,
    pub(crate) noise: NoiseModel,
    /// For each pair of functions, their own time.
    own: Vec<Sides<Measure>>,
}

impl<'a> Diff<'a> {
    /// Both reports must have samples, and of the same kind of event.
    pub fn new(before: &'a Report<'a>, after: &'a Report<'a>) -> Result<Self, String> {
        require_comparable(&before.selection.event, &after.selection.event)?;
        // The table compares the same stacks as the graph.
        let views = Sides { before: View::new(before, Format::Svg), after: View::new(after, Format::Svg) };
        if views.before.total().is_zero() {
            return Err("BEFORE has no samples to compare".into());
        }
        if views.after.total().is_zero() {
            return Err("AFTER has no samples to compare".into());
        }
        let pairs = Pairs::new(&views);
        let mut own = vec![Sides::<Measure>::default(); pairs.functions.len()];
        for side in Side::BOTH {
            for (sample, node) in views[side].samples() {
                if let Some(function) = views[side].function_at(node) {
                    own[pairs.index_of(side, function)][side] += Amount::recorded(sample).into();
                }
            }
        }
        let variance_factors =
            Sides::from_fn(|side| views[side].report.selection.event.copies.variance_factor());
        Ok(Self { noise: NoiseModel::new(&own, variance_factors), views, pairs, own })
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

    fn with_unit(&self, weight: f64) -> String {
        if self.views.before.report.selection.event.counts_time() {
            format!("{:.3} s", weight / 1e9)
        } else {
            format!("{:.1} M", weight / 1e6)
        }
    }

    fn whole_weight(&self, side: Side) -> f64 {
        self.own.iter().map(|measures| measures[side].weight).sum()
    }

    pub(crate) fn summary(&self) -> String {
        let before = self.whole_weight(Side::Before);
        let after = self.whole_weight(Side::After);
        format!(
            "{} before, {} after ({:+.1}%); the typical function took {:.2} times as long",
            self.with_unit(before),
            self.with_unit(after),
            100.0 * (after / before - 1.0),
            self.noise.scale,
        )
    }

    /// For each pair of functions, their time with their callees'.
    fn totals(&self) -> Vec<Sides<Measure>> {
        let mut totals = vec![Sides::<Measure>::default(); self.own.len()];
        for side in Side::BOTH {
            let view = &self.views[side];
            let mut of_nodes = vec![Measure::default(); view.tree.size()];
            for (sample, node) in view.samples() {
                of_nodes[node.index()] += Amount::recorded(sample).into();
            }
            // For each pair, the last stack that counted for it. So a recursive function counts once.
            let mut last_counted = vec![None; totals.len()];
            for (node, measure) in view.tree.nodes().zip(of_nodes).filter(|(_, measure)| measure.weight > 0.0)
            {
                for place in view.tree.path(node) {
                    let pair = self.pairs.index_of(side, view.function_of(place));
                    if last_counted[pair] != Some(node) {
                        last_counted[pair] = Some(node);
                        totals[pair][side] += measure;
                    }
                }
            }
        }
        totals
    }

    pub(crate) fn write_table(&self, out: &mut dyn Write) -> io::Result<()> {
        let report = self.views.after.report;
        let measures = if report.options.sort_by_total { self.totals() } else { self.own.clone() };
        let mut rows: Vec<_> = measures.into_iter().zip(&self.pairs.functions).collect();
        rows.retain(|(measures, _)| measures.before.weight + measures.after.weight > 0.0);
        let size_of_change = |measures| self.noise.change(measures).abs();
        rows.sort_by(|&(left, _), &(right, _)| size_of_change(right).total_cmp(&size_of_change(left)));

        writeln!(out, "{}: {}", report.title(), self.summary())?;
        writeln!(out, "A change is what goes beyond that, as a share of all the time before.")?;
        writeln!(out, "\n Change     Before      After  Verdict  Function")?;
        let whole = self.whole_weight(Side::Before);
        for (measures, function) in rows.into_iter().take(report.options.rows) {
            let change = 100.0 * self.noise.change(measures) / whole;
            let verdict = if function.caption() == Frame::UNSAMPLED {
                "unknown"
            } else if !self.noise.is_significant(measures) {
                "noise"
            } else if change > 0.0 {
                "slower"
            } else {
                "faster"
            };
            let before = self.with_unit(measures.before.weight);
            let after = self.with_unit(measures.after.weight);
            writeln!(out, "{change:+6.1}% {before:>10} {after:>10}  {verdict:7}  {}", function.caption())?;
        }
        Ok(())
    }
}

/// Events can be compared if both count time, or if they differ only in modifiers such as `:u`.
fn require_comparable(before: &SampledEvent, after: &SampledEvent) -> Result<(), String> {
    let is_same_event = before.name.split(':').next() == after.name.split(':').next();
    if is_same_event || (before.counts_time() && after.counts_time()) {
        return Ok(());
    }
    Err(printable(&format!("one recording counts {}, and the other {}", before.name, after.name)).into())
}
