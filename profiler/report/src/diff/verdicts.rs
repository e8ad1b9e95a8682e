//! Judges each function's change, and finds out whether all functions have changed alike.
//!
//! All ratios here are of weights as they were measured, later over earlier.

use super::noise::{NoiseModel, Weights};

/// A longer run or a slower machine shows in more than the largest function. The others must have this share of the samples.
const LEAST_SHARE_OF_THE_REST: f64 = 0.1;
const SHARE_OF_A_LARGE_FUNCTION: f64 = 0.03;
/// Between two runs of one program, a machine's speed may differ by up to this factor.
const LARGEST_DRIFT: f64 = 1.25;
/// So large a share of the functions may stay out of such a drift, since a JIT makes other choices in each run.
const SHARE_OUT_OF_A_DRIFT: f64 = 0.25;
/// Fewer functions that change by one ratio are not worth a remark.
const FEWEST_FOLLOWERS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Slower,
    Faster,
    /// It has changed by the ratio by which all have.
    Alike,
    Noise,
}

impl Verdict {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Slower => "slower",
            Self::Faster => "faster",
            Self::Alike => "alike",
            Self::Noise => "noise",
        }
    }
}

pub(crate) struct Judge {
    pub(crate) noise: NoiseModel,
    /// The ratio that is shown as 1. For periods it is that of their lengths.
    pub(crate) unchanged: f64,
    /// The ratio of the typical function.
    pub(super) typical: f64,
    /// The ratio from which a function must differ to be singled out: the typical one if all have changed alike.
    pub(crate) expected: f64,
    /// Whether most functions have changed by the typical ratio.
    pub(super) have_most_changed: bool,
}

impl Judge {
    /// `functions` has the own time of each. With `scales`, the typical function counts as unchanged.
    pub(super) fn new(functions: &[Weights], noise: NoiseModel, unchanged: f64, scales: bool) -> Self {
        let typical = typical_ratio(functions, &noise, unchanged);
        let unchanged = if scales { typical } else { unchanged };
        let mut judge = Self { noise, unchanged, typical, expected: unchanged, have_most_changed: false };
        if judge.is_typical_change_widespread(functions) {
            judge.have_most_changed = judge.are_most_functions_typical(functions);
            if !judge.have_some_stayed(functions) {
                judge.expected = typical;
            }
        }
        judge
    }

    pub(super) fn have_all_changed_alike(&self) -> bool {
        self.expected != self.unchanged
    }

    fn is_typical_change_widespread(&self, functions: &[Weights]) -> bool {
        let noise = &self.noise;
        let mut typical: Vec<_> =
            functions.iter().copied().filter(|&function| !noise.differs(function, self.typical)).collect();
        typical.sort_by(|&left, &right| noise.samples(right).total_cmp(&noise.samples(left)));
        let rest = Weights::sum_of(typical.iter().copied().skip(1));
        let all = Weights::sum_of(typical);
        let everything = Weights::sum_of(functions.iter().copied());
        let is_half_of_both_runs = all.before.min(all.after / self.typical)
            >= everything.before.max(everything.after / self.typical) / 2.0;
        let has_changed = noise.deviations(all, self.unchanged) > noise.threshold / 2.0;
        let is_rest_large = noise.samples(rest) >= LEAST_SHARE_OF_THE_REST * noise.samples(all);
        let has_rest_followed = noise.deviations(rest, self.typical) < noise.deviations(rest, self.unchanged);
        let is_evidence_enough = self.may_be_drift() || noise.differs(rest, self.unchanged);
        is_half_of_both_runs && has_changed && is_rest_large && has_rest_followed && is_evidence_enough
    }

    /// A larger change is more likely the program's, so it takes better evidence to excuse it.
    fn may_be_drift(&self) -> bool {
        (1.0 / LARGEST_DRIFT..LARGEST_DRIFT).contains(&(self.typical / self.unchanged))
    }

    /// A function that has clearly not followed the others shows that their change is their own.
    fn have_some_stayed(&self, functions: &[Weights]) -> bool {
        let noise = &self.noise;
        let judged: Vec<_> =
            functions.iter().copied().filter(|&function| noise.can_judge(function)).collect();
        let has_clearly_stayed =
            |function| noise.differs(function, self.typical) && !noise.differs(function, self.unchanged);
        if self.may_be_drift() {
            let stayed = judged.iter().filter(|&&function| has_clearly_stayed(function)).count();
            return stayed as f64 > SHARE_OUT_OF_A_DRIFT * judged.len() as f64;
        }
        // With few samples nothing is clear. A large change is then not excused unless each large function leans towards it.
        let all = noise.samples(Weights::sum_of(functions.iter().copied()));
        let may_have_stayed = |function| {
            noise.samples(function) >= SHARE_OF_A_LARGE_FUNCTION * all
                && noise.deviations(function, self.unchanged) < noise.deviations(function, self.typical)
        };
        judged.into_iter().any(|function| has_clearly_stayed(function) || may_have_stayed(function))
    }

    /// Whether the typical change is that of most functions, and not only of most samples.
    fn are_most_functions_typical(&self, functions: &[Weights]) -> bool {
        let judged = functions.iter().copied().filter(|&function| self.noise.can_judge(function));
        let has_followed = |&function: &Weights| {
            self.noise.differs(function, self.unchanged) && !self.noise.differs(function, self.typical)
        };
        let followers = judged.clone().filter(has_followed).count();
        followers >= FEWEST_FOLLOWERS && 2 * followers > judged.count()
    }

    /// `Slower` and `Faster` never contradict the measured times. The flame graph's `comparison.js` repeats these steps.
    pub(crate) fn verdict(&self, weights: Weights) -> Verdict {
        let has_changed = self.noise.differs(weights, self.unchanged);
        let stands_out = self.noise.differs(weights, self.expected);
        if !stands_out && has_changed {
            return Verdict::Alike;
        }
        if !stands_out {
            return Verdict::Noise;
        }
        let has_grown = weights.after > self.unchanged * weights.before;
        let is_above_expected = weights.after > self.expected * weights.before;
        // A function that has merely lagged behind the others has not changed for that.
        if !has_changed && has_grown != is_above_expected {
            Verdict::Noise
        } else if has_grown {
            Verdict::Slower
        } else {
            Verdict::Faster
        }
    }

    /// The later weight beyond what was expected, in the terms of the earlier run.
    pub(super) fn excess(&self, weights: Weights) -> f64 {
        weights.after / self.expected - weights.before
    }

    /// The change as a fraction of the greater weight, from -1 to 1; or 0 unless the verdict singles it out.
    pub(crate) fn growth(&self, weights: Weights) -> f64 {
        if !matches!(self.verdict(weights), Verdict::Slower | Verdict::Faster) {
            return 0.0;
        }
        let after = weights.after / self.unchanged;
        (after - weights.before) / after.max(weights.before)
    }
}

fn typical_ratio(functions: &[Weights], noise: &NoiseModel, unchanged: f64) -> f64 {
    let Some(median) = median_ratio(functions, noise) else { return unchanged };
    let overall = Weights::sum_of(functions.iter().copied()).ratio();
    if !functions.iter().any(|&function| noise.differs(function, overall)) {
        return overall;
    }
    // The median is not swayed by the functions that changed, but the sum of the others is more exact.
    let is_near = |&function: &Weights| noise.deviations(function, median) < noise.threshold / 2.0;
    Weights::sum_of(functions.iter().copied().filter(is_near)).ratio()
}

/// The weighted median of the functions' ratios, if any function has enough samples.
fn median_ratio(functions: &[Weights], noise: &NoiseModel) -> Option<f64> {
    let has_vote =
        |function: &Weights| noise.can_judge(*function) && function.before > 0.0 && function.after > 0.0;
    let mut voters: Vec<_> = functions.iter().copied().filter(has_vote).collect();
    voters.sort_by(|left, right| left.ratio().total_cmp(&right.ratio()));
    // The square root gives larger functions more say, but not so much that one decides alone.
    let strength = |&function: &Weights| noise.samples(function).sqrt();
    let mut until_middle = voters.iter().map(strength).sum::<f64>() / 2.0;
    for voter in voters {
        until_middle -= strength(&voter);
        if until_middle < 0.0 {
            return Some(voter.ratio());
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::Verdict::{Alike, Faster, Noise, Slower};
    use super::*;

    /// The means are numbers of samples.
    fn verdicts(random: &mut fastrand::Rng, before: &[f64], after: &[f64], scales: bool) -> Vec<Verdict> {
        let mut sample =
            |mean: f64| (0..(mean * 20.0) as u32).filter(|_| random.u8(..20) == 0).count() as f64;
        let functions: Vec<_> = before
            .iter()
            .zip(after)
            .map(|(&before, &after)| Weights { before: sample(before), after: sample(after) })
            .collect();
        let noise = NoiseModel::new(&functions, Weights { before: 1.0, after: 1.0 }, 0.0);
        let judge = Judge::new(&functions, noise, 1.0, scales);
        functions.into_iter().map(|function| judge.verdict(function)).collect()
    }

    #[test]
    fn a_planted_twentieth_is_singled_out_and_nothing_else_whatever_the_machines_speed() {
        let mut random = fastrand::Rng::with_seed(7);
        // The samples add up to about 18,000, of which 900 are 5%.
        let before = Vec::from_iter((1..=50).map(|rank| 4000.0 / f64::from(rank)));
        for round in 0..40 {
            let speed = [1.0, 0.93, 1.03, 1.1, 3.0][round % 5];
            let mut after = before.clone();
            after[4] += (round % 2) as f64 * 900.0;
            let after = Vec::from_iter(after.iter().map(|mean| mean * speed));
            let mut found =
                Vec::from_iter(verdicts(&mut random, &before, &after, false).into_iter().enumerate());
            found.retain(|(_, verdict)| matches!(verdict, Slower | Faster));
            assert_eq!(found, if round % 2 == 1 { vec![(4, Slower)] } else { vec![] }, "round {round}");
        }
    }

    #[test]
    fn a_change_of_most_of_the_profile_is_not_taken_for_the_machines() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut check = |before: &[f64], after: &[f64], scales, expected: &[Verdict]| {
            for _ in 0..10 {
                assert_eq!(verdicts(&mut random, before, after, scales), expected, "{before:?} {after:?}");
            }
        };
        check(&[1000.0, 400.0, 200.0], &[2000.0, 800.0, 200.0], false, &[Slower, Slower, Noise]);
        check(&[2000.0, 800.0, 200.0], &[1000.0, 400.0, 200.0], false, &[Faster, Faster, Noise]);
        check(&[150.0, 150.0, 40.0], &[450.0, 450.0, 40.0], false, &[Slower, Slower, Noise]);
        check(&[1000.0], &[3000.0], false, &[Slower]);
        check(&[1000.0, 8.0, 3.0], &[3000.0, 8.0, 3.0], false, &[Slower, Noise, Noise]);
        check(&[1000.0, 1000.0], &[2000.0, 1000.0], false, &[Slower, Noise]);
        check(&[1000.0, 400.0, 200.0], &[2000.0, 800.0, 400.0], false, &[Alike, Alike, Alike]);
        check(&[1000.0, 400.0, 200.0], &[2000.0, 800.0, 200.0], true, &[Noise, Noise, Faster]);
    }
}
