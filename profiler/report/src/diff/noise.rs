//! Tells a real change from what sampling, a slower machine or a longer run would give.
//!
//! The later run is first divided by a common scale. Each function's samples are then taken to follow a Poisson
//! distribution, and a difference is significant if it is too many standard deviations from zero.

use std::ops::AddAssign;

use super::{Side, Sides};
use crate::Amount;

/// The share of comparisons in which sampling alone may make some change look significant.
const FALSE_ALARMS: f64 = 0.002;
/// A function with fewer samples in both runs together has no vote on the scale, and cannot be significant.
const FEWEST_SAMPLES: f64 = 20.0;

/// An [`Amount`] in floating point.
#[derive(Clone, Copy, Default)]
pub(super) struct Measure {
    pub(super) weight: f64,
    samples: f64,
}

impl From<Amount> for Measure {
    fn from(amount: Amount) -> Self {
        Self { weight: amount.weight as f64, samples: amount.samples as f64 }
    }
}

impl AddAssign for Measure {
    fn add_assign(&mut self, other: Self) {
        self.weight += other.weight;
        self.samples += other.samples;
    }
}

impl Sides<Measure> {
    fn samples(self) -> f64 {
        self.before.samples + self.after.samples
    }

    fn has_enough_samples(self) -> bool {
        self.samples() >= FEWEST_SAMPLES
    }

    fn has_weight_on_both(self) -> bool {
        self.before.weight > 0.0 && self.after.weight > 0.0
    }

    fn ratio(self) -> f64 {
        self.after.weight / self.before.weight
    }
}

pub(crate) struct NoiseModel {
    /// How many times as long a function that did not change took in the later run.
    pub(crate) scale: f64,
    /// A change is significant beyond this many standard deviations.
    pub(crate) threshold: f64,
    /// The mean weight of a sample, in which the copies of one timer's tick count as a single sample.
    pub(crate) periods: Sides<f64>,
}

impl NoiseModel {
    /// Fits the model to the own time of each function.
    pub(super) fn new(functions: &[Sides<Measure>], variance_factors: Sides<f64>) -> Self {
        let all = sum(functions.iter());
        // Each function that is tested is one more chance of a false alarm. The formula comes from a bound on the
        // tails of the normal distribution.
        let tested = functions.iter().filter(|function| function.has_enough_samples()).count().max(1);
        let threshold = (2.0 * (tested as f64 / FALSE_ALARMS).ln()).sqrt();
        let mut model = Self {
            scale: median_ratio(functions).unwrap_or(all.ratio()),
            threshold,
            periods: Sides::from_fn(|side| variance_factors[side] * all[side].weight / all[side].samples),
        };
        // The median is not swayed by the functions that changed, but the sum of the others is more exact.
        let unchanged =
            sum(functions.iter().filter(|&&function| model.deviations(function) < threshold / 2.0));
        if unchanged.has_weight_on_both() {
            model.scale = unchanged.ratio();
        }
        model
    }

    /// The difference in weight that the scale does not explain.
    pub(super) fn change(&self, measures: Sides<Measure>) -> f64 {
        measures.after.weight / self.scale - measures.before.weight
    }

    /// The size of the change in standard deviations.
    fn deviations(&self, measures: Sides<Measure>) -> f64 {
        let period_before = self.periods.before;
        let period_after = self.periods.after / self.scale;
        // If nothing has changed, both runs measure the same weight. This is the best estimate of that weight.
        let samples =
            measures.before.weight / period_before + measures.after.weight / self.scale / period_after;
        let common_weight = samples / (1.0 / period_before + 1.0 / period_after);
        let variance = common_weight * (period_before + period_after);
        self.change(measures).abs() / variance.sqrt().max(f64::MIN_POSITIVE)
    }

    pub(super) fn is_significant(&self, measures: Sides<Measure>) -> bool {
        measures.has_enough_samples() && self.deviations(measures) > self.threshold
    }

    /// The change as a fraction of the greater amount, from -1 to 1; or 0 if noise could explain it.
    pub(crate) fn growth(&self, amounts: Sides<Amount>) -> f64 {
        let measures = Sides::from_fn(|side| Measure::from(amounts[side]));
        if !self.is_significant(measures) {
            return 0.0;
        }
        self.change(measures) / measures.before.weight.max(measures.after.weight / self.scale)
    }
}

fn sum<'a>(functions: impl Iterator<Item = &'a Sides<Measure>>) -> Sides<Measure> {
    let mut sums = Sides::<Measure>::default();
    for function in functions {
        for side in Side::BOTH {
            sums[side] += function[side];
        }
    }
    sums
}

/// The weighted median of the functions' ratios, if any function has enough samples.
fn median_ratio(functions: &[Sides<Measure>]) -> Option<f64> {
    struct Vote {
        ratio: f64,
        strength: f64,
    }
    let mut votes = Vec::new();
    for function in functions {
        if function.has_enough_samples() && function.has_weight_on_both() {
            // The square root gives larger functions more say, but not so much that one decides alone.
            votes.push(Vote { ratio: function.ratio(), strength: function.samples().sqrt() });
        }
    }
    // One more vote says that the runs and machines are alike. If there are two functions and only one has
    // changed, this vote lets the other set the scale.
    let strongest = votes.iter().map(|vote| vote.strength).reduce(f64::max)?;
    votes.push(Vote { ratio: 1.0, strength: strongest * 0.999 });

    votes.sort_by(|left, right| left.ratio.total_cmp(&right.ratio));
    let mut until_middle = votes.iter().map(|vote| vote.strength).sum::<f64>() / 2.0;
    for vote in votes {
        until_middle -= vote.strength;
        if until_middle < 0.0 {
            return Some(vote.ratio);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLOWED_RANK: u32 = 5;

    /// Samples 50 functions, whose times fall with their ranks. Function [`SLOWED_RANK`] has `planted` more.
    fn run(random: &mut fastrand::Rng, length: f64, planted: f64) -> Vec<Measure> {
        let mut measures = Vec::new();
        for rank in 1..=50 {
            let extra = if rank == SLOWED_RANK { planted } else { 0.0 };
            let mean = length * (4000.0 / f64::from(rank) + extra);
            let samples = (0..(mean * 20.0) as u32).filter(|_| random.u8(..20) == 0).count() as f64;
            measures.push(Measure { weight: samples * 1e6, samples });
        }
        measures
    }

    #[test]
    fn a_planted_change_is_found_and_noise_is_not() {
        let mut random = fastrand::Rng::with_seed(7);
        for round in 0..40 {
            // The samples add up to about 18,000, of which 900 are 5%.
            let planted = f64::from(round % 2) * 900.0;
            let before = run(&mut random, 1.0, 0.0);
            let after = run(&mut random, [1.0, 0.5, 1.1][round as usize % 3], planted);
            let functions: Vec<_> =
                before.into_iter().zip(after).map(|(before, after)| Sides { before, after }).collect();
            let model = NoiseModel::new(&functions, Sides { before: 1.0, after: 1.0 });
            let found: Vec<u32> = (1..)
                .zip(functions)
                .filter(|&(_, function)| model.is_significant(function))
                .map(|(rank, _)| rank)
                .collect();
            assert_eq!(found, if planted > 0.0 { vec![SLOWED_RANK] } else { vec![] }, "round {round}");
        }
    }
}
