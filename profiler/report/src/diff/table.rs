//! A comparison in words and as a table.

use std::io::{self, Write};

use jitperf_stacks::Frame;

use super::verdicts::Verdict;
use super::{Diff, Side, Weights, covered_seconds};

/// How a comparison writes a weight.
pub(crate) struct ShownUnit {
    pub(crate) divisor: f64,
    pub(crate) decimals: usize,
    pub(crate) suffix: &'static str,
}

/// In both runs together.
const FEW_SAMPLES: f64 = 500.0;

impl Diff<'_> {
    pub(crate) fn unit(&self) -> ShownUnit {
        let report = self.views.before.report;
        match (report.selection.event.counts_time(), self.options.by_the_second) {
            (true, false) => ShownUnit { divisor: 1e9, decimals: 3, suffix: " s" },
            (true, true) => {
                ShownUnit { divisor: 1e6 * covered_seconds(report), decimals: 1, suffix: " ms/s" }
            }
            (false, false) => ShownUnit { divisor: 1.0, decimals: 0, suffix: "" },
            (false, true) => ShownUnit { divisor: covered_seconds(report), decimals: 0, suffix: "/s" },
        }
    }

    /// A weight as the user reads it.
    fn shown(&self, side: Side, weights: Weights) -> String {
        let is_later = side == Side::After;
        let weight = if is_later { weights.after / self.judge.unchanged } else { weights.before };
        let ShownUnit { divisor, decimals, suffix } = self.unit();
        format!("{:.decimals$}{suffix}", weight / divisor)
    }

    fn shown_ratio(&self, weights: Weights) -> String {
        if weights.before == 0.0 {
            "new".to_owned()
        } else if weights.after == 0.0 {
            "gone".to_owned()
        } else {
            format!("{:.2}x", weights.ratio() / self.judge.unchanged)
        }
    }

    /// A text such as `0.300 s before, 0.600 s after (2.00x)`.
    pub(crate) fn shown_change(&self, weights: Weights) -> String {
        let [before, after] = Side::BOTH.map(|side| self.shown(side, weights));
        format!("{before} before, {after} after ({})", self.shown_ratio(weights))
    }

    pub(crate) fn shown_verdict(&self, function: &str, weights: Weights) -> &'static str {
        if function == Frame::UNSAMPLED { "unknown" } else { self.judge.verdict(weights).name() }
    }

    pub(crate) fn summary(&self) -> String {
        self.shown_change(Weights::sum_of(self.own.iter().copied()))
    }

    /// Says once what holds for all functions.
    pub(crate) fn remark(&self) -> Option<String> {
        let judge = &self.judge;
        let ratio = judge.typical / judge.unchanged;
        if self.options.scales {
            let [before, after] = Side::BOTH.map(|side| covered_seconds(self.views[side].report));
            let divisor =
                if self.options.by_the_second { judge.typical * before / after } else { judge.typical };
            Some(format!("The times after are divided by {divisor:.2}, the ratio of the typical function."))
        } else if judge.have_all_changed_alike() {
            Some(format!(
                "All functions changed alike, to {ratio:.2}x, as in a longer run or on another machine. --scale takes that out."
            ))
        } else if judge.have_most_changed {
            Some(format!(
                "Most functions changed to {ratio:.2}x, but not all. If a longer run is the cause, --scale takes that out."
            ))
        } else if judge.noise.samples(Weights::sum_of(self.own.iter().copied())) < FEW_SAMPLES {
            Some("The runs have few samples, so only a large change can be told from noise.".to_owned())
        } else {
            None
        }
    }

    /// For each pair of functions, their time with their callees'.
    fn totals(&self) -> Vec<Weights> {
        let mut totals = vec![Weights::default(); self.own.len()];
        for side in Side::BOTH {
            let view = &self.views[side];
            let pair_at = |node| Some(self.pairs.index_of(side, view.function_at(node)?));
            for (pair, total) in view.recorded_amounts().into_totals().sum_by(pair_at) {
                totals[pair][side] = total.weight as f64;
            }
        }
        totals
    }

    pub(crate) fn write_table(&self, out: &mut dyn Write) -> io::Result<()> {
        let report = self.views.after.report;
        let weights = if report.options.sort_by_total { self.totals() } else { self.own.clone() };
        let mut rows: Vec<_> = weights.into_iter().zip(&self.pairs.functions).collect();
        rows.retain(|(weights, _)| weights.before + weights.after > 0.0);
        rows.sort_by(|&(left, _), &(right, _)| {
            self.judge.excess(right).abs().total_cmp(&self.judge.excess(left).abs())
        });
        rows.sort_by_key(|&(weights, _)| {
            !matches!(self.judge.verdict(weights), Verdict::Slower | Verdict::Faster)
        });

        writeln!(out, "{}: {}", report.title(), self.summary())?;
        if let Some(remark) = self.remark() {
            writeln!(out, "{remark}")?;
        }
        writeln!(out, "\n      Before        After    Ratio  Verdict  Function")?;
        for (weights, function) in rows.into_iter().take(report.options.rows) {
            let verdict = self.shown_verdict(&function.name, weights);
            let [before, after] = Side::BOTH.map(|side| self.shown(side, weights));
            let ratio = self.shown_ratio(weights);
            writeln!(out, "{before:>12} {after:>12} {ratio:>8}  {verdict:7}  {}", function.caption())?;
        }
        Ok(())
    }
}
