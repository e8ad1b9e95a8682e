//! Writes a recording as one plain file.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;

use super::{Attr, Events, FILE_HEADER_SIZE, Features, MAGIC, kind};

pub(crate) struct Writer<'a> {
    out: BufWriter<&'a File>,
    position: u64,
    /// The header's fields from the size of an attribute to the start of the data.
    layout: [u64; 4],
    resolved: bool,
    trace_offsets: Vec<u64>,
}

impl<'a> Writer<'a> {
    /// With `resolved`, the events are described as having call chains in place of stack copies.
    pub(crate) fn new(file: &'a File, events: &Events, resolved: bool) -> io::Result<Self> {
        let out = BufWriter::with_capacity(1 << 18, file);
        let mut writer = Self { out, position: 0, layout: [0; 4], resolved, trace_offsets: Vec::new() };
        writer.write(&[0; FILE_HEADER_SIZE])?;
        let attr_size = events.attrs().iter().map(|attr| attr.bytes.len()).max().unwrap_or(0);
        let mut table = Vec::new();
        for attr in events.attrs() {
            let mut bytes = attr.bytes.clone();
            bytes.resize(attr_size, 0);
            if resolved {
                Attr::resolve(&mut bytes);
            }
            table.extend(bytes);
            table.extend(words(&[writer.position, 8 * attr.ids.len() as u64]));
            writer.write(&words(&attr.ids))?;
        }
        let table_size = table.len() as u64;
        writer.layout = [attr_size as u64 + 16, writer.position, table_size, writer.position + table_size];
        writer.write(&table)?;
        Ok(writer)
    }

    pub(crate) fn record(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.starts_with(&kind::AUXTRACE.to_le_bytes()) {
            self.trace_offsets.push(self.position);
        }
        self.write(bytes)
    }

    /// Writes the features, and last of all the header, so that an unfinished file is no recording.
    pub(crate) fn finish(mut self, mut features: Features) -> io::Result<()> {
        let data_size = self.position - self.layout[3];
        features.relocate(&self.trace_offsets);
        if self.resolved {
            features.resolve_attrs();
        }
        let mut present = [0u64; 4];
        let mut offset = self.position + 16 * features.0.len() as u64;
        for (&feature, bytes) in &features.0 {
            present[usize::from(feature / 64)] |= 1 << (feature % 64);
            self.write(&words(&[offset, bytes.len() as u64]))?;
            offset += bytes.len() as u64;
        }
        features.0.values().try_for_each(|bytes| self.write(bytes))?;
        self.out.flush()?;
        let fields = [&[FILE_HEADER_SIZE as u64][..], &self.layout, &[data_size, 0, 0], &present].concat();
        self.out.get_ref().write_all_at(&[MAGIC, &words(&fields)].concat(), 0)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.position += bytes.len() as u64;
        self.out.write_all(bytes)
    }
}

fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}
