//! What a source file's path tells.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::Author;

const PACKAGE_FOLDERS: &[&str] = &["/site-packages/", "/dist-packages/", "/node_modules/", "/.pub-cache/"];
const BUILT_IN: &[&str] = &["node:", "ext:", "dart:", "<frozen "];

static PYTHON_LIBRARY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"/lib(64)?/python\d\.\d+t?/").expect("a valid pattern"));
static WORKING_DIRECTORY: LazyLock<Option<String>> = LazyLock::new(|| {
    let directory = std::env::current_dir().ok().filter(|directory| directory.parent().is_some())?;
    Some(format!("{}/", directory.to_str()?))
});

fn in_package(path: &str) -> Option<&str> {
    PACKAGE_FOLDERS
        .iter()
        .filter_map(|folder| Some(path.rsplit_once(folder)?.1))
        .min_by_key(|rest| rest.len())
}

fn in_standard_library(path: &str) -> Option<&str> {
    let is_built_in = BUILT_IN.iter().any(|start| path.starts_with(start));
    is_built_in.then_some(path).or_else(|| Some(&path[PYTHON_LIBRARY.find(path)?.end()..]))
}

pub(super) fn author_of(path: &str) -> Author {
    match (in_package(path), in_standard_library(path)) {
        (Some(_), _) => Author::Package,
        (_, Some(_)) => Author::Standard,
        _ => Author::User,
    }
}

/// From its package or the working directory on. Any other absolute path keeps one folder.
pub(crate) fn short_path(path: &str) -> &str {
    let end =
        || path.rmatch_indices('/').nth(1).filter(|_| path.starts_with('/')).map(|(at, _)| &path[at + 1..]);
    in_package(path)
        .or_else(|| in_standard_library(path))
        .or_else(|| path.strip_prefix(WORKING_DIRECTORY.as_ref()?))
        .or_else(end)
        .unwrap_or(path)
}
