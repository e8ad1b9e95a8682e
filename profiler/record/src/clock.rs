//! The clock of samples, and its relation to the date.

use rustix::time::{ClockId, clock_gettime};

/// The time in nanoseconds on the clock that stamps samples and dumps, which is `CLOCK_MONOTONIC`.
pub fn now() -> u64 {
    jitperf_sampler::now()
}

/// The date, in nanoseconds since 1970. It jumps when somebody sets the machine's clock.
pub fn date() -> u64 {
    let time = clock_gettime(ClockId::Realtime);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
