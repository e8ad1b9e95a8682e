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

pub(crate) fn time_bound(text: &str) -> Result<TimeBound, &'static str> {
    parse_time_bound(text).ok_or(
        "give a time from the start such as 1.5 or 2m, or '10m ago', or one in UTC such as 2026-01-31T12:00:00Z",
    )
}

fn parse_time_bound(text: &str) -> Option<TimeBound> {
    if let Some(since_start) = length(text) {
        return Some(TimeBound::SinceStart(since_start.as_nanos().try_into().ok()?));
    }
    let date = match text.strip_suffix("ago") {
        Some(age) => SystemTime::now().checked_sub(length(age.trim_end())?)?,
        None => humantime::parse_rfc3339_weak(&text.to_uppercase()).ok()?,
    };
    let since_1970 = date.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    Some(TimeBound::Since1970(since_1970.as_nanos().try_into().ok()?))
}
