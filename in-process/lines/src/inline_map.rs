//! The source map that a loader appends to the script that it has made.
//!
//! Reports read their maps with a full decoder. That would add a sixth to the library that every recorded process loads.

use std::path::{Component, Path, PathBuf};

use crate::Place;
use crate::origin::path_in;

const LINK: &str = "//# sourceMappingURL=data:";
/// In bytes of base64. It bounds the memory that is taken from the user's process.
const LARGEST_MAP: usize = 16 << 20;

pub(crate) struct InlineMap {
    files: Vec<String>,
    /// Sorted by their places in the script.
    segments: Vec<Segment>,
}

/// Lines and columns count from 1.
struct Segment {
    line: u32,
    column: u32,
    /// An index into the files. Code of the loader's own has none.
    file: Option<u32>,
    original_line: u32,
    original_column: u32,
}

impl InlineMap {
    /// `path` is the file that the script is named after, and `first_line` is the number of the script's first line.
    pub(crate) fn of(script: &str, path: &Path, first_line: i64) -> Option<Self> {
        let (_, link) = script.rsplit_once(LINK)?;
        let (_, encoded) = link.lines().next()?.split_once(";base64,")?;
        if encoded.len() > LARGEST_MAP {
            return None;
        }
        let json = base64_simd::forgiving_decode_to_vec(encoded.as_bytes()).ok()?;
        let map = jzon::parse(str::from_utf8(&json).ok()?).ok()?;

        let root = path.with_file_name(map["sourceRoot"].as_str().unwrap_or_default());
        let mut files = Vec::new();
        for name in map["sources"].members().map(|name| name.as_str().unwrap_or_default()) {
            let file = path_in(name).unwrap_or_else(|| without_parent_steps(&root.join(name)));
            files.push(file.to_string_lossy().into_owned());
        }
        // A negative start makes up for lines of a wrapper, of which the map knows nothing.
        let first_line = u32::try_from(first_line.max(1)).ok()?;
        let mut segments = segments_in(map["mappings"].as_str()?, first_line)?;
        segments.sort_unstable_by_key(|segment| (segment.line, segment.column));
        Some(Self { files, segments })
    }

    /// Goes by the line's last segment that starts at or before the column, or else by its first.
    pub(crate) fn original(&self, line: u32, column: u32) -> Option<Place<'_>> {
        let after = self.segments.partition_point(|segment| (segment.line, segment.column) <= (line, column));
        let mut neighbours = self.segments[..after].last().into_iter().chain(self.segments.get(after));
        let segment = neighbours.find(|segment| segment.line == line)?;
        let file = self.files.get(segment.file? as usize)?;
        Some(Place { file, line: segment.original_line, column: segment.original_column })
    }
}

/// Each number of a segment is the difference from the last segment that has such a number. Columns start anew in each line.
fn segments_in(mappings: &str, first_line: u32) -> Option<Vec<Segment>> {
    let mut segments = Vec::new();
    let [mut file, mut original_line, mut original_column] = [0, 1, 1];
    for (line, encoded_line) in (first_line..u32::MAX).zip(mappings.split(';')) {
        let mut column = 1;
        for encoded in encoded_line.split(',').filter(|encoded| !encoded.is_empty()) {
            let mut digits = encoded.bytes();
            let mut advance =
                |number: u32| u32::try_from(vlq::decode(&mut digits).ok()?.checked_add(number.into())?).ok();
            column = advance(column)?;
            let own_file = advance(file);
            if let Some(own_file) = own_file {
                file = own_file;
                original_line = advance(original_line)?;
                original_column = advance(original_column)?;
            }
            segments.try_reserve(1).ok()?;
            segments.push(Segment { line, column, file: own_file, original_line, original_column });
        }
    }
    Some(segments)
}

/// Resolves each `..` as a URL would, without looking at the files.
pub fn without_parent_steps(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir && resolved.file_name().is_some() {
            resolved.pop();
        } else {
            resolved.push(part);
        }
    }
    resolved
}
