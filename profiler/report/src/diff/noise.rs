//! Tells a real change from what sampling would give.
//!
//! A function's samples are taken to follow a Poisson distribution, and a difference is significant if it is too many
//! standard deviations from zero. A wait counts as the number of samples that running for so long would have given.

use super::Sides;

/// The share of comparisons in which sampling alone may make some change look significant.
const FALSE_ALARMS: f64 = 0.002;
/// A function with fewer samples in both runs together cannot be judged.
pub(crate) const FEWEST_SAMPLES: f64 = 20.0;

/// A thread has up to so many of a timer's ticks before perf takes over. Each may weigh as much as dozens of perf's samples,
/// which the mean weight does not show.
const TICKS_BY_CHANCE: f64 = 3.0;

/// The weight of something in both runs, as it was measured.
pub(crate) type Weights = Sides<f64>;

pub(crate) struct NoiseModel {
    /// A change is significant beyond this many standard deviations.
    pub(crate) threshold: f64,
    /// The mean weight of a sample, in which the copies of one timer's tick count as a single sample.
    pub(crate) periods: Sides<f64>,
    /// No smaller difference in weight is significant.
    pub(crate) least_change: f64,
}

impl NoiseModel {
    /// `tick` is the weight of a timer's tick, or 0 if none has several samples.
    pub(super) fn new(functions: &[Weights], periods: Sides<f64>, tick: f64) -> Self {
        let mut model = Self { threshold: 0.0, periods, least_change: TICKS_BY_CHANCE * tick };
        // Each function that is tested is one more chance of a false alarm. The formula comes from a bound on the
        // tails of the normal distribution.
        let tested = functions.iter().filter(|&&function| model.can_judge(function)).count().max(1);
        model.threshold = (2.0 * (tested as f64 / FALSE_ALARMS).ln()).sqrt();
        model
    }

    pub(super) fn samples(&self, weights: Weights) -> f64 {
        weights.before / self.periods.before + weights.after / self.periods.after
    }

    pub(super) fn can_judge(&self, weights: Weights) -> bool {
        self.samples(weights) >= FEWEST_SAMPLES
    }

    /// By how many standard deviations the later weight is from `expected` times the earlier.
    pub(super) fn deviations(&self, weights: Weights, expected: f64) -> f64 {
        let period_before = self.periods.before;
        let period_after = self.periods.after / expected;
        // If the ratio is as expected, both runs measure the same weight. This is the best estimate of that weight.
        let common_weight = self.samples(weights) / (1.0 / period_before + 1.0 / period_after);
        let variance = common_weight * (period_before + period_after);
        (weights.after / expected - weights.before).abs() / variance.sqrt().max(f64::MIN_POSITIVE)
    }

    /// Whether sampling cannot explain why the ratio is not as `expected`.
    pub(super) fn differs(&self, weights: Weights, expected: f64) -> bool {
        self.can_judge(weights)
            && (weights.after / expected - weights.before).abs() > self.least_change
            && self.deviations(weights, expected) > self.threshold
    }
}

impl Weights {
    pub(super) fn ratio(self) -> f64 {
        self.after / self.before
    }

    pub(super) fn sum_of(all: impl IntoIterator<Item = Self>) -> Self {
        let add =
            |sum: Self, one: Self| Self { before: sum.before + one.before, after: sum.after + one.after };
        all.into_iter().fold(Self::default(), add)
    }
}

#[test]
fn one_heavy_tick_among_light_samples_is_no_change() {
    let (one_tick, many_ticks) =
        (Weights { before: 0.0, after: 40.0 }, Weights { before: 0.0, after: 200.0 });
    let model = NoiseModel::new(&[one_tick, many_ticks], Weights { before: 1.3, after: 1.3 }, 40.0);
    assert!(!model.differs(one_tick, 1.0) && model.differs(many_ticks, 1.0));
}
