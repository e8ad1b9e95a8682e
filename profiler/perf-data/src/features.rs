//! The sections after the data, which describe the machine and the events.

use std::collections::BTreeMap;

use crate::cursor::Cursor;
use crate::{Attr, BuildId, Schema, make, record};

pub(crate) const TRACING_DATA: u8 = 1;
const BUILD_ID: u8 = 2;
const HOSTNAME: u8 = 3;
const OSRELEASE: u8 = 4;
const VERSION: u8 = 5;
const ARCH: u8 = 6;
const NRCPUS: u8 = 7;
const CMDLINE: u8 = 11;
const EVENT_DESC: u8 = 12;
const AUXTRACE: u8 = 18;
pub(crate) const DIR_FORMAT: u8 = 24;
const COMPRESSED: u8 = 27;
const CLOCK_DATA: u8 = 29;

/// What a recording has in place of perf's version, until its program and its sampling have come to a good end.
const FAILED_RUN: &str = "jitperf, in a run that failed or has not ended";

/// Each feature's bytes, by its number.
#[derive(Clone, Default)]
pub struct Features(pub(crate) BTreeMap<u8, Vec<u8>>);

/// What a new recording says of its machine.
pub struct Host<'a> {
    pub name: &'a [u8],
    pub os_release: &'a [u8],
    pub arch: &'a [u8],
    pub possible_cpus: u32,
    pub online_cpus: u32,
    pub command_line: Vec<Vec<u8>>,
    /// Some moment, in nanoseconds since 1970.
    pub wall_time: u64,
    /// The same moment on `CLOCK_MONOTONIC`.
    pub monotonic_time: u64,
}

/// A size, then the text with a NUL and padding.
fn sized_text(text: &[u8]) -> Vec<u8> {
    let size = (text.len() + 1).next_multiple_of(8);
    let mut bytes = [&(size as u32).to_le_bytes(), text].concat();
    bytes.resize(4 + size, 0);
    bytes
}

impl Features {
    pub fn new(host: &Host<'_>, schema: &Schema, event_names: &[String]) -> Self {
        const CLOCK_DATA_VERSION: u32 = 1;
        const CLOCK_MONOTONIC: u32 = 1;
        let mut command_line = (host.command_line.len() as u32).to_le_bytes().to_vec();
        for word in &host.command_line {
            command_line.extend(sized_text(word));
        }
        let mut clock_data = [CLOCK_DATA_VERSION, CLOCK_MONOTONIC].map(u32::to_le_bytes).concat();
        clock_data.extend(host.wall_time.to_le_bytes());
        clock_data.extend(host.monotonic_time.to_le_bytes());
        Self(BTreeMap::from([
            (HOSTNAME, sized_text(host.name)),
            (OSRELEASE, sized_text(host.os_release)),
            (VERSION, sized_text(FAILED_RUN.as_bytes())),
            (ARCH, sized_text(host.arch)),
            (NRCPUS, [host.possible_cpus, host.online_cpus].map(u32::to_le_bytes).concat()),
            (CMDLINE, command_line),
            (EVENT_DESC, describe(schema.attrs(), event_names.iter().map(String::as_bytes))),
            (CLOCK_DATA, clock_data),
        ]))
    }

    fn text(&self, feature: u8) -> Option<&str> {
        str::from_utf8(Cursor(self.0.get(&feature)?).sized_text()?).ok()
    }

    /// Whether jitperf made this recording, and never came to call [`Features::note_success`].
    pub fn is_of_a_failed_run(&self) -> bool {
        self.text(VERSION) == Some(FAILED_RUN)
    }

    pub fn note_success(&mut self) {
        self.0.remove(&VERSION);
    }

    /// The machine, as `uname -m` gives it.
    pub fn arch(&self) -> Option<&str> {
        self.text(ARCH)
    }

    /// The kernel, as `uname -r` gives it.
    pub fn os_release(&self) -> Option<&str> {
        self.text(OSRELEASE)
    }

    /// What to add to the recording's times to get nanoseconds since 1970.
    pub fn epoch_offset(&self) -> Option<u64> {
        let mut clock_data = Cursor(self.0.get(&CLOCK_DATA)?);
        let _version_and_clock = clock_data.u64()?;
        let wall_time = clock_data.u64()?;
        let recording_time = clock_data.u64()?;
        Some(wall_time.wrapping_sub(recording_time))
    }

    pub fn event_names(&self) -> impl Iterator<Item = &[u8]> {
        let mut cursor = Cursor(self.0.get(&EVENT_DESC).map_or(&[], Vec::as_slice));
        let count = cursor.u32().unwrap_or(0);
        let attr_size = cursor.u32().unwrap_or(0);
        (0..count).map_while(move |_| {
            cursor.take(attr_size.into())?;
            let id_count = cursor.u32()?;
            let name = cursor.sized_text()?;
            cursor.words(id_count.into())?;
            Some(name)
        })
    }

    /// Puts new attributes into the descriptions of the events. samply reads the attributes from there, and imports
    /// nothing if they disagree with the samples.
    pub fn redescribe(&mut self, schema: &Schema) {
        if self.event_names().count() == schema.attrs().len() {
            let described = describe(schema.attrs(), self.event_names());
            self.0.insert(EVENT_DESC, described);
        }
    }

    pub fn build_ids(&self) -> impl Iterator<Item = BuildId<'_>> {
        let mut rest = self.0.get(&BUILD_ID).map_or(&[][..], Vec::as_slice);
        std::iter::from_fn(move || {
            let size = Cursor::at(rest, record::SIZE_AT).u16()?;
            BuildId::parse(rest.split_off(..size.into())?)
        })
    }

    pub fn add_build_id(&mut self, entry: &BuildId<'_>) {
        self.0.entry(BUILD_ID).or_default().extend(make::build_id_entry(entry));
    }

    /// Fits the features to one plain file, in which the trace records lie at `trace_offsets`.
    pub(crate) fn relocate(&mut self, trace_offsets: &[u64]) {
        self.0.remove(&COMPRESSED);
        self.0.remove(&DIR_FORMAT);
        let Some(index) = self.0.get_mut(&AUXTRACE) else { return };
        // The index is a count, and then an offset and a size for each trace record.
        let entries = index.get_mut(8..).unwrap_or_default().as_chunks_mut::<16>().0;
        if entries.len() == trace_offsets.len() {
            entries.sort_by_key(|entry| Cursor(entry).u64());
            for (entry, offset) in entries.iter_mut().zip(trace_offsets) {
                entry[..8].copy_from_slice(&offset.to_le_bytes());
            }
        } else {
            // Without the index perf finds the trace records by reading through the data.
            self.0.remove(&AUXTRACE);
        }
    }
}

/// The feature with each event's attributes, name and ids.
fn describe<'a>(attrs: &[Attr], names: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let attr_size = attrs.iter().map(|attr| attr.bytes.len()).max().unwrap_or(0);
    let mut bytes = [attrs.len() as u32, attr_size as u32].map(u32::to_le_bytes).concat();
    for (attr, name) in attrs.iter().zip(names) {
        bytes.extend(&attr.bytes);
        bytes.resize(bytes.len() + attr_size - attr.bytes.len(), 0);
        bytes.extend((attr.ids.len() as u32).to_le_bytes());
        bytes.extend(sized_text(name));
        bytes.extend(attr.ids.iter().flat_map(|id| id.to_le_bytes()));
    }
    bytes
}
