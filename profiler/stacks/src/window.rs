//! A stretch of a recording's time.

/// In nanoseconds.
#[derive(Clone, Copy, Debug)]
pub enum TimeBound {
    SinceStart(u64),
    Since1970(u64),
}

/// From one moment up to, but without, another.
#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    pub from: Option<TimeBound>,
    pub to: Option<TimeBound>,
}

impl Window {
    /// Its ends on a clock on which the recording began at `start`. `epoch_offset` is as in [`crate::Stacks`].
    pub fn on_clock(self, start: u64, epoch_offset: u64) -> std::ops::Range<u64> {
        let time = |moment| match moment {
            TimeBound::SinceStart(time) => start.saturating_add(time),
            TimeBound::Since1970(time) => time.saturating_sub(epoch_offset),
        };
        self.from.map_or(0, time)..self.to.map_or(u64::MAX, time)
    }
}
