//! The outcome of a check of many samples.

use std::fmt::Debug;

use crate::ShownSample;

/// Fewer samples than this prove nothing.
const FEWEST_SAMPLES: usize = 20;

/// How many samples passed a check.
#[derive(Debug, Default)]
#[must_use]
pub struct Score {
    passed: usize,
    total: usize,
    first_failure: Option<ShownSample>,
    /// What is wrong with the samples as a whole, however many of them have passed.
    faults: Vec<String>,
}

impl Score {
    /// Checks each sample.
    pub fn of<'a>(
        samples: impl IntoIterator<Item = &'a ShownSample>,
        check: impl Fn(&ShownSample) -> bool,
    ) -> Self {
        let mut score = Self::default();
        for sample in samples {
            score.total += 1;
            if check(sample) {
                score.passed += 1;
            } else {
                score.first_failure.get_or_insert_with(|| sample.clone());
            }
        }
        score
    }

    /// Adds a fault unless `other`, a second check of the same recording, reaches `percent`.
    pub(crate) fn also_require(&mut self, other: &Self, percent: f64, what: &str) {
        if other.total > 0 && other.percent() < percent {
            self.add_fault(format!("wanted {percent}% {what}, got {other:?}"));
        }
    }

    pub(crate) fn add_fault(&mut self, fault: String) {
        self.faults.push(fault);
    }

    /// The share that passed, from 0 to 100.
    pub fn percent(&self) -> f64 {
        100.0 * self.passed as f64 / self.total as f64
    }

    /// Says what is wrong, unless there were enough samples and at least `percent` of them passed.
    pub fn check(&self, percent: f64) -> Result<(), String> {
        if !self.faults.is_empty() {
            Err(self.faults.join("\n"))
        } else if self.total < FEWEST_SAMPLES {
            Err(format!("too few samples: {self:#?}"))
        } else if self.percent() < percent {
            Err(format!("wanted {percent}% right, got {self:#?}"))
        } else {
            Ok(())
        }
    }

    /// Fails the test if [`Score::check`] does.
    #[track_caller]
    pub fn require(&self, percent: f64, case: impl Debug) {
        println!("{case:?}: {} of {} samples", self.passed, self.total);
        if let Err(fault) = self.check(percent) {
            panic!("{case:?}: {fault}");
        }
    }
}
