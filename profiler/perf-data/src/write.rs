//! Writes a recording as one plain file, which is a whole recording after every step.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::header::{FILE_HEADER_SIZE, SECTION_SIZE};
use crate::{Features, MAGIC, Schema, kind, make, record};

/// perf holds two rounds in memory, in order to sort them.
const RECORDS_PER_ROUND: u64 = 4096;

/// Says where a recording's rounds can end. At the end of a round, perf sorts and uses all records up to the latest
/// time of the round before. So no later record may have an earlier time than that.
#[derive(Default)]
pub struct Rounds {
    /// How many records the current round has.
    records: u64,
    /// The latest time of any record so far.
    latest: u64,
    latest_of_last_round: u64,
}

impl Rounds {
    /// Takes note of a record that is being written.
    pub fn count(&mut self, time: u64) {
        self.records += 1;
        self.latest = self.latest.max(time);
    }

    /// Appends the end of a round, if that is due. The caller promises that no record from before `settled` is to come.
    pub fn end_if_due(&mut self, settled: u64, out: &mut Vec<u8>) {
        if self.records >= RECORDS_PER_ROUND && settled > self.latest_of_last_round {
            out.extend(finished_round());
            self.records = 0;
            self.latest_of_last_round = self.latest;
        }
    }
}

/// The file has a header, each event's ids, the table of events, the data and then the features.
pub struct Writer {
    file: File,
    attr_table: AttrTable,
    data_end: u64,
    /// The size of the file, as it was last written.
    file_size: u64,
    /// Where the records of hardware traces lie, for the feature that is their index.
    trace_offsets: Vec<u64>,
    /// The features that follow the data now.
    features: Features,
}

/// Where the table of events lies. The data starts at its end.
struct AttrTable {
    entry_size: u64,
    start: u64,
    end: u64,
}

impl Writer {
    pub fn new(file: File, schema: &Schema, features: &Features) -> io::Result<Self> {
        let attr_size = schema.attrs().iter().map(|attr| attr.bytes.len()).max().unwrap_or(0);
        let mut bytes = vec![0; FILE_HEADER_SIZE];
        let mut table = Vec::new();
        for attr in schema.attrs() {
            table.extend(&attr.bytes);
            table.resize(table.len() + attr_size - attr.bytes.len(), 0);
            table.extend(words(&[bytes.len() as u64, 8 * attr.ids.len() as u64]));
            bytes.extend(words(&attr.ids));
        }
        let attr_table = AttrTable {
            entry_size: (attr_size + SECTION_SIZE) as u64,
            start: bytes.len() as u64,
            end: (bytes.len() + table.len()) as u64,
        };
        bytes.extend(table);
        // perf takes a recording with no data for a broken one.
        bytes.extend(finished_round());
        file.write_all_at(&bytes, 0)?;
        let mut writer = Self {
            file,
            attr_table,
            data_end: bytes.len() as u64,
            file_size: bytes.len() as u64,
            trace_offsets: Vec::new(),
            features: Features::default(),
        };
        writer.write_features_and_header(features.clone())?;
        Ok(writer)
    }

    /// Adds records, with the ends of their [`Rounds`]. If the disk fills, the file keeps as many records as fit.
    pub fn append<'a>(
        &mut self,
        records: impl Iterator<Item = &'a [u8]>,
        features: &Features,
    ) -> io::Result<()> {
        if self.file.metadata()?.len() != self.file_size {
            return Err(io::Error::other("another program has written to it"));
        }
        let mut bytes = Vec::new();
        for record in records.flat_map(record::split) {
            if record.starts_with(&kind::AUXTRACE.to_le_bytes()) {
                self.trace_offsets.push(self.data_end + bytes.len() as u64);
            }
            bytes.extend_from_slice(record);
        }
        // The records take the place of the features, so for a moment the header must promise none.
        self.write_header(&Features::default())?;
        let start = self.data_end;
        self.data_end += bytes.len() as u64;
        let written = self
            .file
            .write_all_at(&bytes, start)
            .and_then(|()| self.write_features_and_header(features.clone()));
        if written.is_err() {
            self.keep_what_fits(&bytes, start, features)?;
        }
        written
    }

    /// Makes the file whole again after a failure to write `records` at `start`. The features take the place of the
    /// last records that reached the disk.
    fn keep_what_fits(&mut self, records: &[u8], start: u64, new_features: &Features) -> io::Result<()> {
        let size_on_disk = self.file.metadata()?.len().min(self.data_end);
        // If the new features do not fit, those that were there before are sure to.
        for features in [new_features.clone(), self.features.clone()] {
            let features_size = encode_features(&features, 0).len() as u64;
            let room = size_on_disk.saturating_sub(start + features_size) as usize;
            let kept: usize = record::split(&records[..room]).map(<[u8]>::len).sum();
            self.data_end = start + kept as u64;
            if self.write_features_and_header(features).is_ok() {
                break;
            }
        }
        Ok(())
    }

    fn write_features_and_header(&mut self, mut features: Features) -> io::Result<()> {
        features.relocate(&self.trace_offsets);
        let bytes = encode_features(&features, self.data_end);
        self.file.write_all_at(&bytes, self.data_end)?;
        self.file_size = self.data_end + bytes.len() as u64;
        self.file.set_len(self.file_size)?;
        self.write_header(&features)?;
        self.features = features;
        Ok(())
    }

    fn write_header(&self, features: &Features) -> io::Result<()> {
        let mut feature_bits = [0u64; 4];
        for &feature in features.0.keys() {
            feature_bits[usize::from(feature / 64)] |= 1 << (feature % 64);
        }
        let table = &self.attr_table;
        let data_start = table.end;
        let mut header = MAGIC.to_vec();
        header.extend(words(&[FILE_HEADER_SIZE as u64, table.entry_size]));
        header.extend(words(&[table.start, table.end - table.start]));
        header.extend(words(&[data_start, self.data_end - data_start]));
        // perf no longer uses the section for the types of events.
        header.extend([0; SECTION_SIZE]);
        header.extend(words(&feature_bits));
        self.file.write_all_at(&header, 0)
    }
}

/// The table of features and then their bytes, for a table that starts at `table_at` in the file.
fn encode_features(features: &Features, table_at: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut offset = table_at + (SECTION_SIZE * features.0.len()) as u64;
    for feature in features.0.values() {
        bytes.extend(words(&[offset, feature.len() as u64]));
        offset += feature.len() as u64;
    }
    for feature in features.0.values() {
        bytes.extend(feature);
    }
    bytes
}

fn finished_round() -> Vec<u8> {
    make::record(kind::FINISHED_ROUND, 0, |_| {})
}

fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}
