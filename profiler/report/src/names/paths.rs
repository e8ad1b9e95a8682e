//! What a source file's path tells.

use std::sync::LazyLock;

use jitperf_runtimes::{ALL, Author, SourcePath};

/// With a slash at its end. The root has none, since every path would start with it.
static WORKING_DIRECTORY: LazyLock<Option<String>> = LazyLock::new(|| {
    let directory = std::env::current_dir().ok().filter(|directory| directory.parent().is_some())?;
    Some(format!("{}/", directory.to_str()?))
});

/// A package may lie inside another, or inside a standard library. The innermost package counts.
fn read(path: &str) -> Option<SourcePath<'_>> {
    let readings = ALL.iter().filter_map(|runtime| runtime.read_path(path));
    readings.min_by_key(|reading| (reading.author, reading.short.len()))
}

pub(super) fn author_of(path: &str) -> Author {
    read(path).map_or(Author::User, |reading| reading.author)
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// The path from its package or the working directory on. Any other absolute path keeps one folder.
pub(crate) fn short_path(path: &str) -> &str {
    let path = path.strip_prefix("file://").unwrap_or(path);
    if let Some(reading) = read(path) {
        return reading.short;
    }
    if let Some(relative) = WORKING_DIRECTORY.as_ref().and_then(|directory| path.strip_prefix(directory)) {
        return relative;
    }
    match path.rmatch_indices('/').nth(1) {
        Some((slash, _)) if path.starts_with('/') => &path[slash + 1..],
        _ => path,
    }
}
