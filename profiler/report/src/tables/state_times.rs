//! The columns of seconds that the tables of threads and tasks share.

use std::ops::AddAssign;

use jitperf_stacks::{StackSample, State};

use crate::Report;

/// Fewer nanoseconds would be shown as zero.
pub(super) const LEAST_SHOWN: u64 = 5_000_000;

/// The weight of something's samples in each state.
#[derive(Clone, Copy, Default)]
pub(super) struct StateTimes([u64; State::ALL.len()]);

impl StateTimes {
    pub(super) fn add(&mut self, sample: &StackSample) {
        self.0[sample.state as usize] = self.of(sample.state).saturating_add(sample.weight);
    }

    pub(super) fn of(&self, state: State) -> u64 {
        self.0[state as usize]
    }

    pub(super) fn sum(&self) -> u64 {
        self.0.iter().fold(0, |sum, &weight| sum.saturating_add(weight))
    }
}

impl AddAssign for StateTimes {
    fn add_assign(&mut self, other: Self) {
        for (own, other) in self.0.iter_mut().zip(other.0) {
            *own = own.saturating_add(other);
        }
    }
}

/// The states for which a table has columns.
pub(super) struct StateColumns {
    pub(super) states: Vec<State>,
    counts_time: bool,
}

impl StateColumns {
    /// Without `--wall`, there is only the running time.
    pub(super) fn new(report: &Report, states: &[State]) -> Self {
        let states = if report.selection.has_waits { states.to_vec() } else { vec![State::Running] };
        Self { states, counts_time: report.selection.event.counts_time() }
    }

    pub(super) fn heading(&self) -> String {
        let title = |state: &State| {
            let (first, rest) = if self.counts_time { state.name() } else { "events" }.split_at(1);
            format!("{:>10}  ", first.to_uppercase() + rest)
        };
        self.states.iter().map(title).collect()
    }

    pub(super) fn row(&self, times: &StateTimes) -> String {
        let cell = |&state: &State| match times.of(state) {
            0 => format!("{:>10}  ", "-"),
            weight if self.counts_time => format!("{:>10}  ", seconds(weight)),
            weight => format!("{weight:10}  "),
        };
        self.states.iter().map(cell).collect()
    }
}

pub(super) fn seconds(nanoseconds: u64) -> String {
    format!("{:.2} s", nanoseconds as f64 / 1e9)
}
