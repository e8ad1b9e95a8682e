//! Limits on what source maps may expand to. They are checked before a map is decoded.
//!
//! Any number of scripts can name one large map, so the limits are for all maps of a report together.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;

const MOST_BYTES: usize = 1 << 30;
/// The most mappings, names and sources. They are counted by the commas and semicolons between them.
const MOST_ENTRIES: usize = 20_000_000;
const MOST_SOURCES: usize = 1_000_000;
/// A map's folder and its `sourceRoot` count once for each of its sources.
const MOST_PATH_BYTES: usize = 256 << 20;

/// How much of each limit the maps have used so far.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct MapUsage {
    bytes: usize,
    entries: usize,
    sources: usize,
    path_bytes: usize,
}

/// The parts of a map that decide how long the paths of its sources are together.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MapOutline<'a> {
    source_root: Option<Cow<'a, str>>,
    sources: Option<Vec<IgnoredAny>>,
    sections: Option<Vec<MapSection<'a>>>,
}

#[derive(Deserialize)]
struct MapSection<'a> {
    map: Box<MapOutline<'a>>,
}

impl MapUsage {
    /// Fails if so much has been read that no further map may be.
    pub(super) fn require_room(&self) -> Result<(), String> {
        require(self.bytes <= MOST_BYTES, format_args!("{} MiB", MOST_BYTES >> 20))
    }

    /// Counts a map whose folder has a path of `folder_bytes`, or refuses it. Of a refused map only the bytes count,
    /// which leaves room for smaller maps.
    pub(super) fn admit(&mut self, json: &str, folder_bytes: usize) -> Result<(), String> {
        self.bytes += json.len();
        let mut after = *self;
        after.entries += json.bytes().filter(|byte| matches!(byte, b',' | b';')).count();
        // JSON can also spell a comma or a semicolon as an escape.
        after.entries += json.matches("\\u00").count();
        require(after.entries <= MOST_ENTRIES, format_args!("{MOST_ENTRIES} mappings and names"))?;
        let outline = serde_json::from_str(json).map_err(|error| error.to_string())?;
        after.count_sources(&outline, folder_bytes);
        require(after.sources <= MOST_SOURCES, format_args!("{MOST_SOURCES} sources"))?;
        require(after.path_bytes <= MOST_PATH_BYTES, format_args!("{} MiB of paths", MOST_PATH_BYTES >> 20))?;
        *self = after;
        Ok(())
    }

    fn count_sources(&mut self, map: &MapOutline<'_>, prefix_bytes: usize) {
        let prefix_bytes = prefix_bytes + map.source_root.as_ref().map_or(0, |root| root.len());
        let count = map.sources.as_ref().map_or(0, Vec::len);
        self.sources += count;
        self.path_bytes = self.path_bytes.saturating_add(count.saturating_mul(prefix_bytes));
        for section in map.sections.iter().flatten() {
            self.count_sources(&section.map, prefix_bytes);
        }
    }
}

fn require(is_within: bool, limit: std::fmt::Arguments<'_>) -> Result<(), String> {
    if is_within { Ok(()) } else { Err(format!("a report's source maps may expand to {limit}, and no more")) }
}
