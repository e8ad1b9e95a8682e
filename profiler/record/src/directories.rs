//! Where dumps are kept while a program runs.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use tempfile::TempDir;

/// A recorder's directory is named `jitperf-record-PID-XXXXXX`.
pub(crate) const RECORDER_PREFIX: &str = "jitperf-record-";

/// The places where dump directories are made, in order of preference.
pub(crate) fn bases() -> Vec<PathBuf> {
    let chosen = ["JITPERF_DIR", "JITDUMPDIR"].into_iter().filter_map(env::var_os);
    chosen.chain(["/tmp".into()]).filter_map(|path| fs::canonicalize(path).ok()).collect()
}

/// A private directory for one recording.
pub(crate) fn create() -> io::Result<TempDir> {
    let prefix = format!("{RECORDER_PREFIX}{}-", std::process::id());
    let mut builder = tempfile::Builder::new();
    builder.prefix(&prefix).permissions(fs::Permissions::from_mode(0o700));
    let made = bases().iter().filter(|base| is_plain(base)).find_map(|base| builder.tempdir_in(base).ok());
    made.map_or_else(|| builder.tempdir(), Ok)
}

/// Whether a path can stand in any list of paths or options. `LD_PRELOAD` has no quoting at all.
pub(crate) fn is_plain(path: &Path) -> bool {
    let plain = |letter: char| letter.is_ascii_alphanumeric() || "/._-+@".contains(letter);
    path.to_str().is_some_and(|path| path.chars().all(plain))
}

/// What a directory holds, or nothing if it cannot be read.
pub(crate) fn entries(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
