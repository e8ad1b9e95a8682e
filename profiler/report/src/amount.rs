use std::iter::Sum;
use std::ops::AddAssign;

/// How much of a profile something has. Amounts are ordered by weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Amount {
    pub(crate) weight: u64,
    pub(crate) samples: u64,
}

impl Amount {
    pub(crate) fn is_zero(self) -> bool {
        self.samples == 0
    }

    /// As a column of a table.
    pub(crate) fn share_of(self, total: Self) -> String {
        format!("{:5.1}%", self.percent_of(total))
    }

    pub(crate) fn percent_of(self, total: Self) -> f64 {
        100.0 * self.weight as f64 / total.weight.max(1) as f64
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        *self =
            Self { weight: self.weight.saturating_add(other.weight), samples: self.samples + other.samples };
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        let mut sum = Self::default();
        amounts.for_each(|amount| sum += amount);
        sum
    }
}
