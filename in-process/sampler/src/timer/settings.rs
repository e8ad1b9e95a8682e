//! What the recorder asks of the timers.

use std::fmt;

/// The environment variable with the [`TimerSettings`]. Without it, the preload library starts no timer.
pub const SETTINGS_VARIABLE: &str = "JITPERF_TIMER";

/// Which of a thread's CPU time a clock counts. The values are the kernel's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    UserAndKernel = 0,
    User = 1,
}

impl Clock {
    /// The id of this clock of a thread in the caller's process. Thread 0 is the caller.
    pub fn id_for(self, tid: u32) -> i32 {
        const PER_THREAD: i32 = 4;
        !tid.cast_signed() << 3 | PER_THREAD | self as i32
    }
}

/// Which of a thread's time its timer samples. perf samples the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Coverage {
    #[default]
    Nothing = 0,
    Kernel = 1,
    All = 2,
}

impl Coverage {
    pub(super) fn from_number(number: u64) -> Option<Self> {
        [Self::Nothing, Self::Kernel, Self::All].into_iter().find(|&coverage| coverage as u64 == number)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimerSettings {
    pub clock: Clock,
    /// The nanoseconds of CPU time from one expiry to the next. It is at least one tick of the kernel's.
    pub interval: u64,
    /// A new thread's timer covers all its time. It goes over to this after a few samples.
    pub later_coverage: Coverage,
    /// The same in a process whose interpreted frames are read at each sample.
    pub later_coverage_with_walker: Coverage,
    /// The most bytes of stack to copy.
    pub stack_size: usize,
    /// Whether a process must send its mappings before it loses them, since the kernel does not report them.
    pub sends_mappings: bool,
    /// Whether the signal must be blocked during calls that wait, since it could interrupt them.
    pub shields_calls: bool,
    /// The recorder's own [count](super::Confinement::seccomp_filters).
    pub seccomp_filters: u64,
}

impl TimerSettings {
    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(' ').map(|word| word.parse::<u64>().ok());
        let mut next = || numbers.next().flatten();
        Some(Self {
            clock: if next()? == Clock::User as u64 { Clock::User } else { Clock::UserAndKernel },
            interval: next().filter(|&interval| interval > 0)?,
            later_coverage: Coverage::from_number(next()?)?,
            later_coverage_with_walker: Coverage::from_number(next()?)?,
            stack_size: (next()? as usize).min(crate::LONGEST_STACK),
            sends_mappings: next()? != 0,
            shields_calls: next()? != 0,
            seccomp_filters: next()?,
        })
    }

    /// The times with which to start a timer: `it_interval` and `it_value`, each in seconds and nanoseconds.
    ///
    /// `now` is the time in nanoseconds, whose low bits are random enough to choose the first expiry.
    pub fn schedule(&self, now: u64) -> [u64; 4] {
        const SECOND: u64 = 1_000_000_000;
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let first = 1 + (now.wrapping_mul(GOLDEN_RATIO) >> 16) % self.interval;
        [self.interval / SECOND, self.interval % SECOND, first / SECOND, first % SECOND]
    }

    /// The nanoseconds of CPU time that a signal with this `si_overrun` stands for.
    pub fn weight(&self, overruns: u32) -> u64 {
        self.interval.saturating_mul(1 + u64::from(overruns))
    }
}

impl fmt::Display for TimerSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers = [
            self.clock as u64,
            self.interval,
            self.later_coverage as u64,
            self.later_coverage_with_walker as u64,
            self.stack_size as u64,
            self.sends_mappings.into(),
            self.shields_calls.into(),
            self.seccomp_filters,
        ];
        f.write_str(&numbers.map(|number| number.to_string()).join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SETTINGS: TimerSettings = TimerSettings {
        clock: Clock::User,
        interval: 50_000_000,
        later_coverage: Coverage::Kernel,
        later_coverage_with_walker: Coverage::All,
        stack_size: 4096,
        sends_mappings: true,
        shields_calls: false,
        seccomp_filters: 2,
    };

    #[test]
    fn settings_read_back_unless_they_are_cut_short() {
        let text = SETTINGS.to_string();
        assert_eq!(TimerSettings::parse(&text), Some(SETTINGS));
        assert_eq!(TimerSettings::parse(&text[..text.len() - 2]), None);
    }

    #[test]
    fn first_expiries_are_spread_evenly_even_if_threads_start_at_regular_times() {
        let mut in_each_tenth = [0; 10];
        for thread in 0..10_000 {
            let [_, _, _, first] = SETTINGS.schedule(thread * 4_000_000);
            in_each_tenth[((first - 1) * 10 / SETTINGS.interval) as usize] += 1;
        }
        assert!(in_each_tenth.iter().all(|count| (900..1100).contains(count)), "{in_each_tenth:?}");
    }
}
