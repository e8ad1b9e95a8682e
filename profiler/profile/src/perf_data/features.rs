//! The sections after the data, which describe the machine and the events.

use std::collections::BTreeMap;

use super::Attr;
use super::cursor::Cursor;
use super::side_band::{BuildId, build_id_record};

pub(super) const TRACING_DATA: u8 = 1;
const BUILD_ID: u8 = 2;
const OSRELEASE: u8 = 4;
const ARCH: u8 = 6;
const EVENT_DESC: u8 = 12;
const AUXTRACE: u8 = 18;
pub(super) const DIR_FORMAT: u8 = 24;
const COMPRESSED: u8 = 27;

/// Each feature's bytes, by its number.
#[derive(Clone, Default)]
pub(crate) struct Features(pub(super) BTreeMap<u8, Vec<u8>>);

impl Features {
    fn text(&self, feature: u8) -> Option<&str> {
        str::from_utf8(Cursor(self.0.get(&feature)?).sized_text()?).ok()
    }

    /// The machine, as `uname -m` gives it.
    pub(crate) fn arch(&self) -> Option<&str> {
        self.text(ARCH)
    }

    /// The kernel, as `uname -r` gives it.
    pub(crate) fn os_release(&self) -> Option<&str> {
        self.text(OSRELEASE)
    }

    /// Each described event's name, and where its attribute lies in the feature.
    fn event_descriptions(bytes: &[u8]) -> impl Iterator<Item = (&[u8], std::ops::Range<usize>)> {
        let mut cursor = Cursor(bytes);
        let (count, attr_size) = (cursor.u32().unwrap_or(0), cursor.u32().unwrap_or(0));
        (0..count).map_while(move |_| {
            let start = bytes.len() - cursor.0.len();
            cursor.take(attr_size.into())?;
            let (ids, name) = (cursor.u32()?, cursor.sized_text()?);
            cursor.words(ids.into())?;
            Some((name, start..start + attr_size as usize))
        })
    }

    pub(crate) fn event_names(&self) -> impl Iterator<Item = &[u8]> {
        self.0
            .get(&EVENT_DESC)
            .into_iter()
            .flat_map(|bytes| Self::event_descriptions(bytes).map(|(name, _)| name))
    }

    /// samply reads the attributes from here, and imports nothing if they disagree with the samples.
    pub(super) fn resolve_attrs(&mut self) {
        if let Some(bytes) = self.0.get_mut(&EVENT_DESC) {
            let ranges: Vec<_> = Self::event_descriptions(bytes).map(|(_, range)| range).collect();
            ranges.into_iter().for_each(|range| Attr::resolve(&mut bytes[range]));
        }
    }

    pub(crate) fn build_ids(&self) -> impl Iterator<Item = BuildId<'_>> {
        let mut rest = self.0.get(&BUILD_ID).map_or(&[][..], Vec::as_slice);
        std::iter::from_fn(move || BuildId::parse(rest.split_off(..Cursor::at(rest, 6).u16()?.into())?))
    }

    pub(crate) fn add_build_id(&mut self, entry: &BuildId<'_>) {
        self.0.entry(BUILD_ID).or_default().extend(build_id_record(entry));
    }

    /// Fits the features to one plain file, in which the trace records lie at `trace_offsets`.
    pub(super) fn relocate(&mut self, trace_offsets: &[u64]) {
        self.0.remove(&COMPRESSED);
        self.0.remove(&DIR_FORMAT);
        let Some(index) = self.0.get_mut(&AUXTRACE) else { return };
        let entries = index.get_mut(8..).unwrap_or_default().as_chunks_mut::<16>().0;
        if entries.len() == trace_offsets.len() {
            entries.sort_by_key(|entry| Cursor(entry).u64());
            entries
                .iter_mut()
                .zip(trace_offsets)
                .for_each(|(entry, at)| entry[..8].copy_from_slice(&at.to_le_bytes()));
        } else {
            // Without the index perf finds the trace records by reading through the data.
            self.0.remove(&AUXTRACE);
        }
    }
}
