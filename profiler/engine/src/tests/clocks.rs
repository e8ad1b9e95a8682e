//! How the times of a dump are put on the clock of a finished recording.

use jitdump_format::Header;
use jitperf_code::{Change, Effect};
use jitperf_perf_data::{Event, Record, kind};

use super::world::{record_bytes, schema};
use crate::recorded::clock::{Alignment, CLOCK_MONOTONIC, RecordingClock};
use crate::{ClockProblem, SECOND};

// All times here are in seconds.
const END: u64 = 200;
const MARKER: Option<u64> = Some(100);
/// A time on some clock that has nothing to do with the recording's.
const FAR: u64 = 1_000_000;
const CYCLES_IN_A_NANOSECOND: u64 = 4;

const NO_FLAGS: u64 = 0;
const MONOTONIC: RecordingClock =
    RecordingClock { is_timed: true, id: Some(CLOCK_MONOTONIC), end_time: END * SECOND, conversion: None };

/// perf's own clock, in a recording that says how the CPU's counter relates to it.
fn perfs_clock() -> RecordingClock {
    let shift = CYCLES_IN_A_NANOSECOND.ilog2().into();
    let record =
        Record { bytes: record_bytes(kind::TIME_CONV, 0, &[shift, 1, 0]).into(), time: 0, offset: 0 };
    let Event::TimeConversion(conversion) = schema().event(&record) else { panic!("no conversion") };
    RecordingClock { id: None, conversion: Some(conversion), ..MONOTONIC }
}

fn header(time: u64, flags: u64) -> Header {
    Header { version: 1, elf_mach: 0, pid: 1, timestamp: time * SECOND, flags }
}

/// Returns the new times of the records too.
fn align(
    clock: &RecordingClock,
    header: Header,
    times: &[u64],
    marker: Option<u64>,
) -> (Vec<u64>, Alignment) {
    let change_at = |time: &u64| Change { time: time * SECOND, pid: 1, effect: Effect::Free { start: 0 } };
    let mut changes: Vec<_> = times.iter().map(change_at).collect();
    let alignment = clock.align(&header, &mut changes, marker.map(|time| time * SECOND));
    (changes.iter().map(|change| change.time / SECOND).collect(), alignment)
}

#[test]
fn times_on_the_recordings_clock_stay_as_they_are_whatever_the_header_says() {
    let (times, alignment) = align(&MONOTONIC, header(FAR, NO_FLAGS), &[110, 120], MARKER);
    assert_eq!(times, [110, 120]);
    assert!(matches!(alignment, Alignment { is_exact: true, problem: None }));

    let (times, alignment) = align(&MONOTONIC, header(100, Header::ARCH_TIMESTAMP), &[110, 120], MARKER);
    assert_eq!(times, [110, 120]);
    assert!(matches!(alignment, Alignment { is_exact: true, problem: Some(ClockProblem::FlagWrong) }));
}

#[test]
fn cycles_are_converted_with_or_without_the_flag() {
    let cycles = [110, 120].map(|time| time * CYCLES_IN_A_NANOSECOND);
    let (times, alignment) = align(&perfs_clock(), header(0, Header::ARCH_TIMESTAMP), &cycles, MARKER);
    assert_eq!(times, [110, 120]);
    assert!(matches!(alignment, Alignment { is_exact: true, problem: None }));

    let (times, alignment) = align(&perfs_clock(), header(0, NO_FLAGS), &cycles, MARKER);
    assert_eq!(times, [110, 120]);
    assert!(matches!(alignment, Alignment { is_exact: true, problem: Some(ClockProblem::FlagMissing) }));
}

#[test]
fn a_dump_on_another_clock_starts_at_its_marker() {
    let records = [FAR + 5, FAR + 15];
    let (times, alignment) = align(&MONOTONIC, header(FAR, NO_FLAGS), &records, MARKER);
    assert_eq!(times, [105, 115]);
    assert!(matches!(
        alignment,
        Alignment { is_exact: false, problem: Some(ClockProblem::DumpNotMonotonic) }
    ));

    // These headers are on yet another clock than the records.
    for header_time in [0, 2 * FAR] {
        assert_eq!(align(&MONOTONIC, header(header_time, NO_FLAGS), &records, MARKER).0, [100, 110]);
    }
}

#[test]
fn a_dump_that_ends_before_its_marker_is_on_another_clock() {
    let (times, alignment) = align(&MONOTONIC, header(10, NO_FLAGS), &[10, 20], MARKER);
    assert_eq!(times, [100, 110]);
    assert!(!alignment.is_exact);
}

#[test]
fn without_a_marker_only_times_that_cannot_be_right_are_moved() {
    let clock = RecordingClock { id: None, ..MONOTONIC };
    assert_eq!(align(&clock, header(FAR, NO_FLAGS), &[FAR + 5], None).0, [5]);

    let (times, alignment) = align(&clock, header(100, NO_FLAGS), &[110], None);
    assert_eq!(times, [110]);
    assert!(matches!(
        alignment,
        Alignment { is_exact: false, problem: Some(ClockProblem::RecordingNotMonotonic) }
    ));
}

#[test]
fn the_problem_says_what_the_recording_lacks() {
    let untimed = RecordingClock { is_timed: false, ..MONOTONIC };
    let (_, alignment) = align(&untimed, header(100, NO_FLAGS), &[110], None);
    assert!(matches!(alignment, Alignment { is_exact: false, problem: Some(ClockProblem::Untimed) }));

    let (_, alignment) = align(&MONOTONIC, header(FAR, Header::ARCH_TIMESTAMP), &[FAR], MARKER);
    assert!(matches!(alignment, Alignment { is_exact: false, problem: Some(ClockProblem::Unconvertible) }));

    let (_, alignment) = align(&untimed, header(100, NO_FLAGS), &[], None);
    assert!(alignment.problem.is_none(), "an empty dump needs no clock");
}
