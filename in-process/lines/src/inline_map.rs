//! The source map that a loader appends to the script that it has made.

use std::path::{Component, Path, PathBuf};

use oxc_sourcemap::SourceMap;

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
        let map = SourceMap::from_json_string(str::from_utf8(&json).ok()?).ok()?;

        let root = path.with_file_name(map.get_source_root().unwrap_or_default());
        let mut files = Vec::new();
        for name in map.get_sources().map(Option::unwrap_or_default) {
            let file = path_in(name).unwrap_or_else(|| without_parent_steps(&root.join(name)));
            files.push(file.to_string_lossy().into_owned());
        }
        // A negative start makes up for lines of a wrapper, of which the map knows nothing.
        let first_line = u32::try_from(first_line.max(1)).ok()?;
        let segments = map.get_tokens().map(|token| Segment {
            line: token.get_dst_line().saturating_add(first_line),
            column: token.get_dst_col().saturating_add(1),
            file: token.get_source_id(),
            original_line: token.get_src_line().saturating_add(1),
            original_column: token.get_src_col().saturating_add(1),
        });
        let mut segments = Vec::from_iter(segments);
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
