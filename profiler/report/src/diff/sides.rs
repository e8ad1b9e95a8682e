//! The two sides of a comparison.

use std::ops::{Index, IndexMut};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Before,
    After,
}

impl Side {
    pub(crate) const BOTH: [Self; 2] = [Self::Before, Self::After];

    pub(super) fn other(self) -> Self {
        match self {
            Self::Before => Self::After,
            Self::After => Self::Before,
        }
    }
}

/// A value for each [`Side`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Sides<T> {
    pub(crate) before: T,
    pub(crate) after: T,
}

impl<T> Sides<T> {
    pub(crate) fn from_fn(mut value_of: impl FnMut(Side) -> T) -> Self {
        Self { before: value_of(Side::Before), after: value_of(Side::After) }
    }
}

impl<T> Index<Side> for Sides<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        match side {
            Side::Before => &self.before,
            Side::After => &self.after,
        }
    }
}

impl<T> IndexMut<Side> for Sides<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        match side {
            Side::Before => &mut self.before,
            Side::After => &mut self.after,
        }
    }
}
