//! The promises of rounds, as they are read and as they are written.

use std::fs;

use fastrand::Rng;

use super::*;

struct ReadRound {
    records: Vec<Record>,
    horizon: u64,
}

fn rounds_of(recording: &Recording) -> Vec<ReadRound> {
    let order = recording.scan(|_| {}, |_| {});
    let mut rounds = Vec::new();
    let visit = |records: &mut dyn Iterator<Item = Record>, horizon| {
        rounds.push(ReadRound { records: records.collect(), horizon });
        Ok::<_, ()>(())
    };
    recording.rounds(&order, |_| {}, visit).unwrap();
    rounds
}

fn times_of(rounds: &[ReadRound]) -> Vec<u64> {
    rounds.iter().flat_map(|round| &round.records).map(|record| record.time).collect()
}

/// Times that rise, but of which each may be up to `disorder` too late.
fn jumbled_times(random: &mut Rng, count: u64, disorder: u64) -> Vec<u64> {
    (0..count).map(|time| time + random.u64(..=disorder)).collect()
}

/// Writes a recording as `perf record --threads` does, with a file for each list of records.
fn directory_of(schema: &Schema, parts: &[Vec<Vec<u8>>]) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    let directory_format = record_of(kind::HEADER_FEATURE, &bytes_of(&[features::DIR_FORMAT.into(), 1]));
    fs::write(directory.path().join("data"), pipe_of(schema, &[directory_format])).unwrap();
    for (number, records) in parts.iter().enumerate() {
        fs::write(directory.path().join(format!("data.{number}")), records.concat()).unwrap();
    }
    directory
}

#[test]
fn each_round_comes_with_the_earliest_time_that_is_still_to_come() {
    let schema = schema_of(USUAL_FIELDS);
    for seed in 0..20 {
        let mut random = Rng::with_seed(seed);
        let mut all_times = Vec::new();
        let mut parts = Vec::new();
        for _ in 0..random.usize(1..4) {
            let count = random.u64(..1200);
            let disorder = random.choice([0, 50, 5000]).unwrap();
            let times = jumbled_times(&mut random, count, disorder);
            parts.push(times.iter().map(|&time| sample_at(&schema, time)).collect());
            all_times.extend(times);
        }

        let directory = directory_of(&schema, &parts);
        let rounds = rounds_of(&Recording::open(directory.path()).unwrap());
        for (index, round) in rounds.iter().enumerate() {
            let earliest_to_come = times_of(&rounds[index + 1..]).into_iter().min().unwrap_or(u64::MAX);
            assert_eq!(round.horizon, earliest_to_come, "seed {seed}, round {index}");
        }
        let mut read_times = times_of(&rounds);
        read_times.sort_unstable();
        all_times.sort_unstable();
        assert_eq!(read_times, all_times, "seed {seed}");
    }
}

#[test]
fn a_record_without_a_time_gets_the_latest_time_before_it() {
    let schema = schema_of(USUAL_FIELDS);
    let timeless = record_of(200, &[]);
    let records = [timeless.clone(), sample_at(&schema, 30), sample_at(&schema, 20), timeless];
    assert_eq!(times_of(&rounds_of(&parse(&file_of(&schema, &records)).unwrap())), [0, 30, 20, 30]);
}

#[test]
fn a_recording_without_times_keeps_the_order_of_its_files() {
    let schema = schema_of(IP | TID);
    let part = vec![sample_at(&schema, 0); 300];
    let directory = directory_of(&schema, &[part.clone(), part]);
    assert_eq!(times_of(&rounds_of(&Recording::open(directory.path()).unwrap())), Vec::from_iter(1..=600));
}

/// At the end of a round, perf uses every record up to the latest time of the round before.
#[test]
fn no_record_is_written_after_perf_has_moved_past_its_time() {
    for (seed, disorder) in [(0, 0), (1, 100), (2, 10_000)] {
        let times = jumbled_times(&mut Rng::with_seed(seed), 40_000, disorder);
        let mut rounds = Rounds::default();
        let mut ends = 0;
        let mut latest = 0;
        let mut latest_of_last_round = 0;
        let mut used_up_to = None;
        for (index, &time) in (0..).zip(&times) {
            assert!(Some(time) > used_up_to, "seed {seed}: {time} comes after {used_up_to:?}");
            latest = latest.max(time);
            rounds.count(time);
            let mut out = Vec::new();
            // No time is less than its index.
            rounds.end_if_due(index + 1, &mut out);
            if !out.is_empty() {
                assert_eq!(out, record_of(kind::FINISHED_ROUND, &[]));
                used_up_to = Some(latest_of_last_round);
                latest_of_last_round = latest;
                ends += 1;
            }
        }
        assert!(ends >= 3, "seed {seed}: perf would hold all records in memory");
    }
}
