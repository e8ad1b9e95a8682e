//! Tells a change from what sampling, a slower machine or a longer run would give.

use jitperf_stacks::StackSample;

use crate::Amount;

/// How often two runs that differ only by sampling may show some change as significant.
const FALSE_ALARMS: f64 = 0.002;
/// A function with fewer samples in both runs together has no say in the scale, and cannot be significant.
const FEWEST_SAMPLES: f64 = 20.0;

#[derive(Clone, Copy, Default)]
pub(super) struct Measure {
    pub(super) weight: f64,
    samples: f64,
}

impl Measure {
    pub(super) fn add(&mut self, sample: &StackSample) {
        self.merge(Self { weight: sample.weight as f64, samples: sample.count.into() });
    }

    pub(super) fn merge(&mut self, other: Self) {
        *self = Self { weight: self.weight + other.weight, samples: self.samples + other.samples };
    }
}

pub(crate) struct Yardstick {
    /// By how much a function that did not change took longer.
    pub(crate) scale: f64,
    /// In standard deviations.
    pub(crate) threshold: f64,
    /// The mean weight of a sample, before and after.
    pub(crate) periods: [f64; 2],
}

impl Yardstick {
    pub(super) fn new(pairs: &[[Measure; 2]]) -> Self {
        let sum = |keep: &dyn Fn([Measure; 2]) -> bool| {
            let mut sums = [Measure::default(); 2];
            pairs
                .iter()
                .filter(|&&pair| keep(pair))
                .for_each(|pair| (0..2).for_each(|side| sums[side].merge(pair[side])));
            sums
        };
        let all = sum(&|_| true);
        // Each function is one more chance of a false alarm. This bounds the normal distribution's tails.
        let tested = pairs.iter().filter(|pair| samples(pair) >= FEWEST_SAMPLES).count().max(1);
        let threshold = (2.0 * (tested as f64 / FALSE_ALARMS).ln()).sqrt();
        let scale = median_ratio(pairs).unwrap_or(all[1].weight / all[0].weight);
        let mut yardstick = Self { scale, threshold, periods: all.map(|it| it.weight / it.samples) };
        // The median is not swayed by what changed, and the sum of the rest is more exact.
        let [before, after] = sum(&|pair| yardstick.deviations(pair) < threshold / 2.0);
        if before.weight > 0.0 && after.weight > 0.0 {
            yardstick.scale = after.weight / before.weight;
        }
        yardstick
    }

    pub(super) fn change(&self, [before, after]: [Measure; 2]) -> f64 {
        after.weight / self.scale - before.weight
    }

    /// The counts are taken to be Poisson's, around what both runs together suggest.
    fn deviations(&self, pair @ [before, after]: [Measure; 2]) -> f64 {
        let steps = [self.periods[0], self.periods[1] / self.scale];
        let common = (before.weight / steps[0] + after.weight / self.scale / steps[1])
            / (1.0 / steps[0] + 1.0 / steps[1]);
        self.change(pair).abs() / (common * (steps[0] + steps[1])).sqrt().max(f64::MIN_POSITIVE)
    }

    pub(super) fn is_significant(&self, pair: [Measure; 2]) -> bool {
        samples(&pair) >= FEWEST_SAMPLES && self.deviations(pair) > self.threshold
    }

    /// The change as a part of the greater amount, from -1 to 1; or 0 if noise could explain it.
    pub(crate) fn growth(&self, amounts: [Amount; 2]) -> f64 {
        let pair = amounts.map(|it| Measure { weight: it.weight as f64, samples: it.samples as f64 });
        if self.is_significant(pair) {
            self.change(pair) / pair[0].weight.max(pair[1].weight / self.scale)
        } else {
            0.0
        }
    }
}

fn samples(pair: &[Measure; 2]) -> f64 {
    pair[0].samples + pair[1].samples
}

/// Larger functions have more say, but not so much that one decides alone. That both runs are equally long on
/// equal machines has as much as the largest, so that of two functions it is the one that stayed which counts.
fn median_ratio(pairs: &[[Measure; 2]]) -> Option<f64> {
    let voters =
        pairs.iter().filter(|pair| samples(pair) >= FEWEST_SAMPLES && pair.iter().all(|it| it.weight > 0.0));
    let mut votes: Vec<_> =
        voters.map(|pair| (pair[1].weight / pair[0].weight, samples(pair).sqrt())).collect();
    let largest = votes.iter().map(|vote| vote.1).reduce(f64::max)?;
    votes.push((1.0, largest * 0.999));
    votes.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut rest = votes.iter().map(|vote| vote.1).sum::<f64>() / 2.0;
    votes
        .into_iter()
        .find(|vote| {
            rest -= vote.1;
            rest < 0.0
        })
        .map(|vote| vote.0)
}

#[test]
fn a_planted_change_is_found_and_noise_is_not() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut run = |side: usize, length: f64, planted: f64, pairs: &mut [[Measure; 2]]| {
        for (rank, pair) in (1..).zip(pairs) {
            let mean = length * (4000.0 / f64::from(rank) + if rank == 5 { planted } else { 0.0 });
            let samples = (0..(mean * 20.0) as u32).filter(|_| random.u8(..20) == 0).count() as f64;
            pair[side] = Measure { weight: samples * 1e6, samples };
        }
    };
    for round in 0..40 {
        // The samples add up to about 18,000, of which 900 are 5%.
        let (mut pairs, planted) = ([[Measure::default(); 2]; 50], f64::from(round % 2) * 900.0);
        run(0, 1.0, 0.0, &mut pairs);
        run(1, [1.0, 0.5, 1.1][round as usize % 3], planted, &mut pairs);
        let yardstick = Yardstick::new(&pairs);
        let found: Vec<_> =
            (1..).zip(pairs).filter(|it| yardstick.is_significant(it.1)).map(|it| it.0).collect();
        assert_eq!(found, if planted > 0.0 { vec![5] } else { vec![] }, "round {round}");
    }
}
