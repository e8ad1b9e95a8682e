//! Writes a recording as one plain file, which is a whole recording after every step.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::{FILE_HEADER_SIZE, Features, MAGIC, Schema, kind, make, record};

/// perf holds back two rounds, in order to sort them.
const RECORDS_PER_ROUND: u64 = 4096;

/// Says where a recording's rounds can end. At the end of one, perf sorts and uses all records up to the latest time of
/// the round before. So no record after that may be earlier.
#[derive(Default)]
pub struct Rounds {
    records: u64,
    latest: u64,
    latest_of_last_round: u64,
}

impl Rounds {
    pub fn count(&mut self, time: u64) {
        self.records += 1;
        self.latest = self.latest.max(time);
    }

    /// Appends the end of a round, if one is due. No record from before `settled` is to come.
    pub fn end_if_due(&mut self, settled: u64, out: &mut Vec<u8>) {
        if self.records >= RECORDS_PER_ROUND && settled > self.latest_of_last_round {
            out.extend(finished_round());
            self.records = 0;
            self.latest_of_last_round = self.latest;
        }
    }
}

pub struct Writer {
    file: File,
    /// The header's fields from the size of an attribute to the start of the data.
    layout: [u64; 4],
    /// Where the data ends.
    end: u64,
    /// The size of the file, as it was last written.
    size: u64,
    trace_offsets: Vec<u64>,
    /// What follows the data now.
    features: Features,
}

impl Writer {
    pub fn new(file: File, schema: &Schema, features: &Features) -> io::Result<Self> {
        let attr_size = schema.attrs().iter().map(|attr| attr.bytes.len()).max().unwrap_or(0);
        let (mut bytes, mut table) = (vec![0; FILE_HEADER_SIZE], Vec::new());
        for attr in schema.attrs() {
            table.extend(&attr.bytes);
            table.resize(table.len() + attr_size - attr.bytes.len(), 0);
            table.extend(words(&[bytes.len() as u64, 8 * attr.ids.len() as u64]));
            bytes.extend(words(&attr.ids));
        }
        let (table_at, table_size) = (bytes.len() as u64, table.len() as u64);
        let layout = [attr_size as u64 + 16, table_at, table_size, table_at + table_size];
        // perf takes a recording with no data for a broken one.
        bytes.extend([table, finished_round()].concat());
        file.write_all_at(&bytes, 0)?;
        let (end, trace_offsets) = (bytes.len() as u64, Vec::new());
        let mut writer = Self { file, layout, end, size: end, trace_offsets, features: Features::default() };
        writer.conclude(features.clone())?;
        Ok(writer)
    }

    /// Adds records, with the ends of their [`Rounds`]. If the disk fills, it keeps as many as there is room for.
    pub fn append<'a>(
        &mut self,
        records: impl Iterator<Item = &'a [u8]>,
        features: &Features,
    ) -> io::Result<()> {
        if self.file.metadata()?.len() != self.size {
            return Err(io::Error::other("another program has written to it"));
        }
        let mut bytes = Vec::new();
        for record in records.flat_map(record::split) {
            if record.starts_with(&kind::AUXTRACE.to_le_bytes()) {
                self.trace_offsets.push(self.end + bytes.len() as u64);
            }
            bytes.extend_from_slice(record);
        }
        // The records take the place of the features, so for a moment the header must promise none.
        self.write_header(&Features::default())?;
        let start = self.end;
        self.end += bytes.len() as u64;
        let written = self.file.write_all_at(&bytes, start).and_then(|()| self.conclude(features.clone()));
        if written.is_err() {
            let size = self.file.metadata()?.len().min(self.end);
            // The features that were there before are sure to fit.
            for features in [features.clone(), self.features.clone()] {
                let room = size.saturating_sub(start + encode(&features, 0).len() as u64) as usize;
                self.end =
                    start + record::split(&bytes[..room]).map(|record| record.len() as u64).sum::<u64>();
                if self.conclude(features).is_ok() {
                    break;
                }
            }
        }
        written
    }

    fn conclude(&mut self, mut features: Features) -> io::Result<()> {
        features.relocate(&self.trace_offsets);
        let bytes = encode(&features, self.end);
        self.file.write_all_at(&bytes, self.end)?;
        self.size = self.end + bytes.len() as u64;
        self.file.set_len(self.size)?;
        self.write_header(&features)?;
        self.features = features;
        Ok(())
    }

    fn write_header(&self, features: &Features) -> io::Result<()> {
        let mut present = [0u64; 4];
        features.0.keys().for_each(|&feature| present[usize::from(feature / 64)] |= 1 << (feature % 64));
        let data_size = self.end - self.layout[3];
        let fields = [&[FILE_HEADER_SIZE as u64][..], &self.layout, &[data_size, 0, 0], &present].concat();
        self.file.write_all_at(&[MAGIC, &words(&fields)].concat(), 0)
    }
}

/// The table of features and their bytes, for this place in the file.
fn encode(features: &Features, at: u64) -> Vec<u8> {
    let (mut bytes, mut offset) = (Vec::new(), at + 16 * features.0.len() as u64);
    for feature in features.0.values() {
        bytes.extend(words(&[offset, feature.len() as u64]));
        offset += feature.len() as u64;
    }
    features.0.values().for_each(|feature| bytes.extend(feature));
    bytes
}

fn finished_round() -> Vec<u8> {
    make::record(kind::FINISHED_ROUND, 0, |_| {})
}

fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}
