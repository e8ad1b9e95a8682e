//! Puts a dump's times on the recording's clock.
//!
//! Producers set the header's flag wrongly, so the times themselves decide which clock a dump is on.

use jitdump_format::Header;
use jitperf_code::Change;
use jitperf_perf_data::TimeConversion;

use crate::{ClockProblem, SECOND};

pub(crate) const CLOCK_MONOTONIC: u32 = 1;
/// A header is written about when the marker is mapped. A header this far from the first record is on another clock.
const HEADER_BELIEVED_WITHIN: u64 = 3600 * SECOND;
/// How far a dump's times may lie outside those that the recording allows for it.
const TOLERANCE: u64 = SECOND;

/// What a recording says about its own times.
pub(crate) struct RecordingClock {
    /// Whether the records have times at all.
    pub(crate) is_timed: bool,
    /// `None` for perf's own clock.
    pub(crate) id: Option<u32>,
    /// The time of the last record.
    pub(crate) end_time: u64,
    /// How the CPU's counter relates to perf's own clock.
    pub(crate) conversion: Option<TimeConversion>,
}

pub(crate) struct Alignment {
    /// Whether the times are now on the recording's clock, and not just close to it.
    pub(crate) is_exact: bool,
    pub(crate) problem: Option<ClockProblem>,
}

impl RecordingClock {
    /// Rewrites the times of a dump's changes.
    ///
    /// `marker_time` is when the dump's marker was mapped, if that happened during the recording.
    pub(crate) fn align(
        &self,
        header: &Header,
        changes: &mut [Change],
        marker_time: Option<u64>,
    ) -> Alignment {
        let times = changes.iter().map(|change| change.time);
        let (Some(first), Some(last)) = (times.clone().min(), times.max()) else {
            return Alignment { is_exact: true, problem: None };
        };
        let claims_counter = header.flags & Header::ARCH_TIMESTAMP != 0;
        let fits_unchanged = self.allows(first, last, marker_time);

        if let Some(conversion) = self.conversion
            && self.id.is_none()
            && (claims_counter || !fits_unchanged)
            && self.allows(conversion.nanoseconds(first), conversion.nanoseconds(last), marker_time)
        {
            for change in changes {
                change.time = conversion.nanoseconds(change.time);
            }
            return Alignment {
                is_exact: true,
                problem: (!claims_counter).then_some(ClockProblem::FlagMissing),
            };
        }
        if fits_unchanged && self.id == Some(CLOCK_MONOTONIC) {
            return Alignment { is_exact: true, problem: claims_counter.then_some(ClockProblem::FlagWrong) };
        }

        // The clocks differ by an unknown amount. The dump is taken to start with its marker, or else with the recording.
        if marker_time.is_some() || !fits_unchanged {
            let dump_start = start_of_dump(header, first);
            for change in changes {
                change.time = (change.time - dump_start).saturating_add(marker_time.unwrap_or(0));
            }
        }
        let problem = if !self.is_timed {
            ClockProblem::Untimed
        } else if claims_counter {
            ClockProblem::Unconvertible
        } else if self.id != Some(CLOCK_MONOTONIC) {
            ClockProblem::RecordingNotMonotonic
        } else {
            ClockProblem::DumpNotMonotonic
        };
        Alignment { is_exact: false, problem: Some(problem) }
    }

    /// Whether a dump with these first and last times starts before the recording ends, and ends after its marker.
    fn allows(&self, first: u64, last: u64, marker_time: Option<u64>) -> bool {
        self.is_timed
            && first <= self.end_time.saturating_add(TOLERANCE)
            && last.saturating_add(TOLERANCE) >= marker_time.unwrap_or(0)
    }
}

/// When the dump was made, on the clock of its records.
fn start_of_dump(header: &Header, first_record: u64) -> u64 {
    match first_record.checked_sub(header.timestamp) {
        Some(delay) if delay < HEADER_BELIEVED_WITHIN => header.timestamp,
        _ => first_record,
    }
}
