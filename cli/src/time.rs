//! Lengths of time and moments, as they are typed.

use std::time::{Duration, SystemTime};

use jitperf_stacks::TimeBound;

/// A number of seconds, or one with a unit.
fn length(text: &str) -> Option<Duration> {
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    }
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    length(text)
        .filter(|length| !length.is_zero())
        .ok_or("give a positive number of seconds, such as 10 or 0.5")
}

pub(crate) fn moment(text: &str) -> Result<TimeBound, &'static str> {
    let nanoseconds = |length: Duration| length.as_nanos().try_into().ok();
    let date = || match text.strip_suffix("ago") {
        Some(text) => SystemTime::now().checked_sub(length(text.trim_end())?),
        None => humantime::parse_rfc3339_weak(&text.to_uppercase()).ok(),
    };
    let moment = match length(text) {
        Some(length) => nanoseconds(length).map(TimeBound::SinceStart),
        None => date()
            .and_then(|date| nanoseconds(date.duration_since(SystemTime::UNIX_EPOCH).ok()?))
            .map(TimeBound::Since1970),
    };
    moment.ok_or("give a time from the start such as 1.5 or 2m, or '10m ago', or one in UTC such as 2026-01-31T12:00:00Z")
}
