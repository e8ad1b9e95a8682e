//! Puts a dump's times on the recording's clock. The times decide which clock that was, not the flag.

use jitdump_format::Header;

use super::DumpFile;
use crate::Finding;
use crate::perf_data::Events;
use crate::processes::Processes;

const CLOCK_MONOTONIC: u32 = 1;
const SECOND: u64 = 1_000_000_000;
/// A header is written about when the marker is mapped. One this far from the first record is on another clock.
const HEADER_BELIEVED_WITHIN: u64 = 3600 * SECOND;

/// Rewrites the times of the dump's placements. Returns whether they are now exact.
///
/// `marker_time` is when the marker was mapped, if that happened during the recording.
pub(super) fn align(
    dump: &mut DumpFile,
    marker_time: Option<u64>,
    events: &Events,
    processes: &Processes,
) -> bool {
    let Some(&mut first) = dump.times().min() else { return true };
    let last = dump.times().fold(first, |last, time| last.max(*time));
    let fits = |convert: &dyn Fn(u64) -> u64| {
        let starts_in_time = convert(first) <= processes.end_time.saturating_add(SECOND);
        events.are_timed()
            && starts_in_time
            && convert(last).saturating_add(SECOND) >= marker_time.unwrap_or(0)
    };
    let clock = events.attrs()[0].clock();
    let flagged = dump.header.flags & Header::ARCH_TIMESTAMP != 0;
    let counter = processes
        .time_conversion
        .filter(|counter| clock.is_none() && fits(&|time| counter.nanoseconds(time)));
    let as_they_are = fits(&|time| time);

    if let Some(counter) = counter.filter(|_| flagged || !as_they_are) {
        dump.times().for_each(|time| *time = counter.nanoseconds(*time));
        dump.findings.extend((!flagged).then(|| wrong_flag(&dump.path, "lacks", "the hardware clock")));
        return true;
    } else if as_they_are && clock == Some(CLOCK_MONOTONIC) {
        dump.findings.extend(flagged.then(|| wrong_flag(&dump.path, "has", "CLOCK_MONOTONIC")));
        return true;
    }

    let header_time = dump.header.timestamp;
    let dump_start = if header_time <= first && first - header_time < HEADER_BELIEVED_WITHIN {
        header_time
    } else {
        first
    };
    if marker_time.is_some() || !as_they_are {
        let anchor = marker_time.unwrap_or(0);
        dump.times().for_each(|time| *time = (*time - dump_start).saturating_add(anchor));
    }
    let (cause, remedy) = if !events.are_timed() {
        ("the recording has no clock", "record with `-T -k 1`")
    } else if flagged {
        (
            "its times are flagged as the hardware clock's, which this recording cannot convert",
            "unset JITDUMP_USE_ARCH_TIMESTAMP, and record with `-k 1`",
        )
    } else if clock != Some(CLOCK_MONOTONIC) {
        ("the recording's clock is not CLOCK_MONOTONIC", "record with `perf record -k 1`")
    } else {
        (
            "its times are not on the recording's clock, CLOCK_MONOTONIC",
            "check that it is this run's dump, and that its writer uses that clock",
        )
    };
    let cause = format!("{cause}; names may be wrong where an address was reused");
    dump.findings.push(Finding::fault(&dump.path, cause, remedy));
    false
}

fn wrong_flag(path: &std::path::Path, has: &str, clock: &str) -> Finding {
    let cause = format!(
        "the header {has} the flag for the hardware clock, but the times fit {clock}, and were read so"
    );
    Finding::fault(path, cause, "set the flag if and only if the times come from the CPU's counter").at(32)
}
