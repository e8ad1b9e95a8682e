//! Reads a recording in rounds, and says with each round how early a later record can be.
//!
//! perf's own marks of rounds are missing from some recordings and wrong in others. So a first pass over the
//! records works out exact times.

use std::path::PathBuf;

use crate::stream::{Records, Stream};
use crate::{Damage, Record, Recording, kind};

const RECORDS_PER_ROUND: usize = 256;

/// What the first pass has learnt.
#[derive(Default)]
pub struct Order {
    streams: Vec<StreamOrder>,
    pub damage: Vec<DamagedFile>,
}

/// What has ended a file early, and where.
pub struct DamagedFile {
    pub path: PathBuf,
    pub offset: u64,
    pub damage: Damage,
}

struct StreamOrder {
    /// How many records the streams before this one have.
    records_before: u64,
    /// For each round, the earliest time in that round and in all later rounds.
    earliest: Vec<u64>,
}

/// A stream's records with their times.
struct TimedRecords<'a> {
    recording: &'a Recording,
    records: Records<'a>,
    /// The latest time so far. In a recording without times, the number of records so far.
    clock: u64,
}

impl Iterator for TimedRecords<'_> {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        let Recording { schema, is_pipe, .. } = self.recording;
        let mut record = self.records.find(|record| match record.kind() {
            // A pipe's records of these kinds were read as its header.
            kind::HEADER_ATTR | kind::HEADER_FEATURE | kind::HEADER_TRACING_DATA => !is_pipe,
            kind::FINISHED_ROUND => false,
            _ => true,
        })?;
        record.time =
            if schema.is_timed() { schema.time_of(&record).unwrap_or(self.clock) } else { self.clock + 1 };
        self.clock = self.clock.max(record.time);
        Some(record)
    }
}

/// A stream in the second pass.
struct PendingStream<'a> {
    timed: TimedRecords<'a>,
    /// The part of [`StreamOrder::earliest`] for the rounds that are still to be read.
    earliest: &'a [u64],
}

/// The index of the stream that has the earliest record still to be read.
fn furthest_behind(streams: &[PendingStream<'_>]) -> Option<usize> {
    let unfinished = (0..streams.len()).filter(|&index| !streams[index].earliest.is_empty());
    unfinished.min_by_key(|&index| streams[index].earliest[0])
}

impl Recording {
    fn timed_records<'a>(&'a self, stream: &'a Stream, records_before: u64) -> TimedRecords<'a> {
        let clock = if self.schema.is_timed() { 0 } else { records_before };
        TimedRecords { recording: self, records: stream.records(), clock }
    }

    fn share_read(&self, bytes: usize) -> f64 {
        bytes as f64 / self.streams.iter().map(|stream| stream.data.end).sum::<usize>() as f64
    }

    /// The first pass, which visits every record in the order of the files.
    pub fn scan(&self, progress: impl Fn(f64), mut visit: impl FnMut(&Record)) -> Order {
        let mut order = Order::default();
        if let Some(offset) = self.unfinished_at {
            order.damage.push(DamagedFile {
                path: self.streams[0].path.clone(),
                offset,
                damage: Damage::Unfinished,
            });
        }
        let mut record_count = 0;
        let mut bytes_before = 0;
        for stream in &self.streams {
            let records_before = record_count;
            let mut timed = self.timed_records(stream, records_before);
            let mut earliest = Vec::new();
            for (index, record) in timed.by_ref().enumerate() {
                if index % RECORDS_PER_ROUND == 0 {
                    earliest.push(u64::MAX);
                    progress(self.share_read(bytes_before + record.offset as usize));
                }
                let round = index / RECORDS_PER_ROUND;
                earliest[round] = record.time.min(earliest[round]);
                record_count += 1;
                visit(&record);
            }
            for round in (1..earliest.len()).rev() {
                earliest[round - 1] = earliest[round - 1].min(earliest[round]);
            }
            order.streams.push(StreamOrder { records_before, earliest });
            order.damage.extend(timed.records.damage.take());
            bytes_before += stream.data.end;
        }
        order
    }

    /// The second pass. With each round's records, `visit` gets the earliest time of any record still to come.
    pub fn rounds<E>(
        &self,
        order: &Order,
        progress: impl Fn(f64),
        mut visit: impl FnMut(&mut dyn Iterator<Item = Record>, u64) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut streams = Vec::new();
        for (stream, order) in self.streams.iter().zip(&order.streams) {
            let timed = self.timed_records(stream, order.records_before);
            streams.push(PendingStream { timed, earliest: &order.earliest });
        }
        while let Some(index) = furthest_behind(&streams) {
            streams[index].earliest = &streams[index].earliest[1..];
            let horizon = furthest_behind(&streams).map_or(u64::MAX, |next| streams[next].earliest[0]);
            visit(&mut streams[index].timed.by_ref().take(RECORDS_PER_ROUND), horizon)?;
            progress(self.share_read(streams.iter().map(|stream| stream.timed.records.offset).sum()));
        }
        Ok(())
    }
}
