//! What a box says of its amount. `figures.js` and `comparison.js` say the same once the scripts run.

use jitperf_stacks::Frame;
use serde_json::{Value, json};

use super::labels::BoxLabel;
use crate::diff::{Diff, FEWEST_SAMPLES, Weights};
use crate::{Amount, View};

pub(super) enum Figures<'a> {
    /// The samples of an event that is no time, such as cycles.
    Events,
    CpuTime {
        seconds_per_weight: f64,
    },
    /// Samples of wall time differ in length, so their number says nothing.
    WallTime {
        seconds_per_weight: f64,
    },
    Comparison(&'a Diff<'a>),
}

#[derive(Clone, Copy)]
pub(super) struct BoxAmounts {
    /// In a comparison, this is the amount in the later run.
    pub(super) amount: Amount,
    pub(super) before: Amount,
    /// The amount of the whole graph.
    pub(super) whole: Amount,
}

impl BoxAmounts {
    fn weights(self) -> Weights {
        Weights { before: self.before.weight as f64, after: self.amount.weight as f64 }
    }
}

impl Figures<'_> {
    pub(super) fn of_profile(view: &View) -> Self {
        let selection = &view.report.selection;
        if !selection.event.counts_time() {
            return Self::Events;
        }
        let recorded: Amount = view.samples().map(|(sample, _)| Amount::recorded(sample)).sum();
        let seconds_per_weight = recorded.weight as f64 / view.total().weight.max(1) as f64 / 1e9;
        if selection.has_waits {
            Self::WallTime { seconds_per_weight }
        } else {
            Self::CpuTime { seconds_per_weight }
        }
    }

    /// The figures of a box's tooltip.
    pub(super) fn describe(&self, label: &BoxLabel, amounts: BoxAmounts) -> String {
        let share = amounts.amount.percent_of(amounts.whole);
        match self {
            Self::Events | Self::CpuTime { .. } => format!("{} samples, {share:.2}%", amounts.amount.samples),
            Self::WallTime { seconds_per_weight } => {
                format!("{:.3} s, {share:.2}%", amounts.amount.weight as f64 * seconds_per_weight)
            }
            Self::Comparison(diff) => {
                let weights = amounts.weights();
                format!("{}, {}", diff.shown_change(weights), diff.shown_verdict(&label.name, weights))
            }
        }
    }

    /// The class that colours a box. A change beyond the noise gets `slower1` to `slower3`, or `faster1` to `faster3`.
    pub(super) fn class_of(&self, label: &BoxLabel, amounts: BoxAmounts) -> String {
        let growth = match self {
            Self::Comparison(diff) if label.name != Frame::UNSAMPLED => diff.judge.growth(amounts.weights()),
            _ => 0.0,
        };
        if growth == 0.0 {
            return label.class.to_owned();
        }
        let direction = if growth > 0.0 { "slower" } else { "faster" };
        let strength = (growth.abs() * 6.0).ceil().min(3.0);
        format!("{direction}{strength}")
    }

    pub(super) fn for_scripts(&self) -> Value {
        match self {
            Self::Events => json!({ "kind": "events" }),
            Self::CpuTime { seconds_per_weight } => {
                json!({ "kind": "cpu", "secondsPerWeight": seconds_per_weight })
            }
            Self::WallTime { seconds_per_weight } => {
                json!({ "kind": "wall", "secondsPerWeight": seconds_per_weight })
            }
            Self::Comparison(diff) => {
                let judge = &diff.judge;
                let unit = diff.unit();
                json!({
                    "kind": "comparison",
                    "unit": { "divisor": unit.divisor, "decimals": unit.decimals, "suffix": unit.suffix },
                    "unchanged": judge.unchanged,
                    "expected": judge.expected,
                    "threshold": judge.noise.threshold,
                    "leastChange": judge.noise.least_change,
                    "periods": [judge.noise.periods.before, judge.noise.periods.after],
                    "fewestSamples": FEWEST_SAMPLES,
                    "unsampled": Frame::UNSAMPLED,
                })
            }
        }
    }
}
