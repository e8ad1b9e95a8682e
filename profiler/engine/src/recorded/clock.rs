//! Puts a dump's times on the recording's clock. The times decide which clock that was, not the flag.

use jitdump_format::Header;
use jitperf_code::Change;
use jitperf_perf_data::Schema;

use super::Survey;
use crate::{ClockProblem, SECOND};

const CLOCK_MONOTONIC: u32 = 1;
/// A header is written about when the marker is mapped. One this far from the first record is on another clock.
const HEADER_BELIEVED_WITHIN: u64 = 3600 * SECOND;

pub(super) struct Alignment {
    /// Whether the times are now on the recording's clock, and not just close to it.
    pub(super) is_exact: bool,
    pub(super) problem: Option<ClockProblem>,
}

/// Rewrites the times of a dump's changes.
///
/// `marker_time` is when the marker was mapped, if that happened during the recording.
pub(super) fn align(
    (header, changes): (&Header, &mut [Change]),
    marker_time: Option<u64>,
    schema: &Schema,
    survey: &Survey,
) -> Alignment {
    let exact = |problem| Alignment { is_exact: true, problem };
    let times = changes.iter().map(|change| change.time);
    let Some((first, last)) = times.clone().min().zip(times.max()) else { return exact(None) };
    let fits = |convert: &dyn Fn(u64) -> u64| {
        let starts_in_time = convert(first) <= survey.end_time.saturating_add(SECOND);
        schema.is_timed()
            && starts_in_time
            && convert(last).saturating_add(SECOND) >= marker_time.unwrap_or(0)
    };
    let clock = schema.attrs()[0].clock();
    let flagged = header.flags & Header::ARCH_TIMESTAMP != 0;
    let counter =
        survey.time_conversion.filter(|counter| clock.is_none() && fits(&|time| counter.nanoseconds(time)));
    let as_they_are = fits(&|time| time);

    if let Some(counter) = counter.filter(|_| flagged || !as_they_are) {
        changes.iter_mut().for_each(|change| change.time = counter.nanoseconds(change.time));
        return exact((!flagged).then_some(ClockProblem::FlagMissing));
    } else if as_they_are && clock == Some(CLOCK_MONOTONIC) {
        return exact(flagged.then_some(ClockProblem::FlagWrong));
    }

    let header_time = header.timestamp;
    let dump_start = if header_time <= first && first - header_time < HEADER_BELIEVED_WITHIN {
        header_time
    } else {
        first
    };
    if marker_time.is_some() || !as_they_are {
        let anchor = marker_time.unwrap_or(0);
        changes.iter_mut().for_each(|change| change.time = (change.time - dump_start).saturating_add(anchor));
    }
    let problem = if !schema.is_timed() {
        ClockProblem::Untimed
    } else if flagged {
        ClockProblem::Unconvertible
    } else if clock != Some(CLOCK_MONOTONIC) {
        ClockProblem::RecordingNotMonotonic
    } else {
        ClockProblem::DumpNotMonotonic
    };
    Alignment { is_exact: false, problem: Some(problem) }
}
