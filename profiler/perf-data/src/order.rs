//! Reads a recording in rounds, after each of which no earlier record is to come.
//!
//! perf's own marks of rounds are missing from some recordings and wrong in others. A first pass gives exact ones.

use std::path::PathBuf;

use crate::stream::{Records, Stream};
use crate::{Damage, Record, Recording, kind};

const RECORDS_PER_ROUND: usize = 256;

/// What the first pass has learnt.
#[derive(Default)]
pub struct Order {
    streams: Vec<StreamOrder>,
    /// What ended a file early, and where.
    pub damage: Vec<(PathBuf, u64, Damage)>,
}

struct StreamOrder {
    first_ordinal: u64,
    /// For each round, the earliest time in it and in all later ones.
    earliest: Vec<u64>,
}

/// A stream's records with their times.
struct Timed<'a> {
    recording: &'a Recording,
    records: Records<'a>,
    /// The latest time so far. In a recording without times, the number of records so far.
    clock: u64,
}

impl Iterator for Timed<'_> {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        let Recording { schema, is_pipe, .. } = self.recording;
        let mut record = self.records.find(|record| match record.kind() {
            kind::HEADER_ATTR | kind::HEADER_FEATURE | kind::HEADER_TRACING_DATA => !is_pipe,
            other => other != kind::FINISHED_ROUND,
        })?;
        record.time = schema.time_of(&record).unwrap_or(self.clock + u64::from(!schema.is_timed()));
        self.clock = self.clock.max(record.time);
        Some(record)
    }
}

impl Recording {
    fn timed<'a>(&'a self, stream: &'a Stream, first_ordinal: u64) -> Timed<'a> {
        let clock = if self.schema.is_timed() { 0 } else { first_ordinal };
        Timed { recording: self, records: stream.records(), clock }
    }

    fn share_read(&self, bytes: usize) -> f64 {
        bytes as f64 / self.streams.iter().map(|stream| stream.data.end).sum::<usize>() as f64
    }

    /// The first pass. It visits every record in the order of the files.
    pub fn scan(&self, progress: impl Fn(f64), mut visit: impl FnMut(&Record)) -> Order {
        let (mut order, mut ordinal, mut done) = (Order::default(), 0, 0);
        order
            .damage
            .extend(self.unfinished_at.map(|at| (self.streams[0].path.clone(), at, Damage::Unfinished)));
        for stream in &self.streams {
            let (mut records, mut earliest) = (self.timed(stream, ordinal), Vec::<u64>::new());
            let first_ordinal = ordinal;
            for (index, record) in records.by_ref().enumerate() {
                if index % RECORDS_PER_ROUND == 0 {
                    earliest.push(u64::MAX);
                    progress(self.share_read(done + record.offset as usize));
                }
                let round = &mut earliest[index / RECORDS_PER_ROUND];
                *round = record.time.min(*round);
                ordinal += 1;
                visit(&record);
            }
            (1..earliest.len())
                .rev()
                .for_each(|round| earliest[round - 1] = earliest[round - 1].min(earliest[round]));
            order.streams.push(StreamOrder { first_ordinal, earliest });
            order.damage.extend(records.records.damage.map(|(at, damage)| (stream.path.clone(), at, damage)));
            done += stream.data.end;
        }
        order
    }

    /// The second pass. With each round's records comes the earliest time of any record still to come.
    pub fn rounds<E>(
        &self,
        order: &Order,
        progress: impl Fn(f64),
        mut visit: impl FnMut(&mut dyn Iterator<Item = Record>, u64) -> Result<(), E>,
    ) -> Result<(), E> {
        let streams = self.streams.iter().zip(&order.streams);
        let mut streams: Vec<_> = streams
            .map(|(stream, order)| (self.timed(stream, order.first_ordinal), &order.earliest[..]))
            .collect();
        let behind = |streams: &[(Timed<'_>, &[u64])]| {
            streams
                .iter()
                .enumerate()
                .filter_map(|(index, (_, rounds))| Some((*rounds.first()?, index)))
                .min()
        };
        while let Some((_, index)) = behind(&streams) {
            streams[index].1 = &streams[index].1[1..];
            let horizon = behind(&streams).map_or(u64::MAX, |(time, _)| time);
            visit(&mut streams[index].0.by_ref().take(RECORDS_PER_ROUND), horizon)?;
            progress(self.share_read(streams.iter().map(|(timed, _)| timed.records.offset).sum()));
        }
        Ok(())
    }
}
