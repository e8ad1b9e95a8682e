//! A stretch of a recording's time.

use std::ops::Range;

/// One end of a [`Window`], in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub enum TimeBound {
    SinceStart(u64),
    Since1970(u64),
}

/// The time from `from` up to, but not including, `to`. An end that is missing is open.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    pub from: Option<TimeBound>,
    pub to: Option<TimeBound>,
}

impl Window {
    /// The window on the recording's own clock, on which the recording began at `start`. A time on that clock plus
    /// `epoch_offset` is a time since 1970.
    pub fn on_clock(self, start: u64, epoch_offset: u64) -> Range<u64> {
        let on_clock = |bound| match bound {
            TimeBound::SinceStart(time) => start.saturating_add(time),
            TimeBound::Since1970(time) => time.saturating_sub(epoch_offset),
        };
        self.from.map_or(0, on_clock)..self.to.map_or(u64::MAX, on_clock)
    }
}

#[cfg(test)]
mod tests {
    use super::TimeBound::{Since1970, SinceStart};
    use super::*;

    #[test]
    fn a_missing_end_is_open() {
        assert_eq!(Window::default().on_clock(100, 5000), 0..u64::MAX);
        assert_eq!(Window { from: None, to: Some(SinceStart(20)) }.on_clock(100, 5000), 0..120);
    }

    #[test]
    fn each_end_has_its_own_origin() {
        let window = Window { from: Some(SinceStart(20)), to: Some(Since1970(5300)) };
        assert_eq!(window.on_clock(100, 5000), 120..300);
    }

    #[test]
    fn ends_beyond_the_clock_do_not_wrap_around() {
        let window = Window { from: Some(Since1970(10)), to: Some(SinceStart(u64::MAX)) };
        assert_eq!(window.on_clock(100, 5000), 0..u64::MAX);
    }
}
