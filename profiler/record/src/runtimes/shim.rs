//! Finds the preload library.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};

pub(super) const NAME: &str = "libjitperf_preload.so";

/// `$JITPERF_SHIM`, where an empty value means none; or else the one installed with this executable.
pub(super) fn find() -> Result<Option<PathBuf>> {
    if let Some(path) = env::var_os("JITPERF_SHIM") {
        let found = (!path.is_empty()).then(|| std::fs::canonicalize(&path)).transpose();
        return found.with_context(|| format!("cannot use {}, which JITPERF_SHIM names", path.display()));
    }
    let Ok(executable) = env::current_exe() else { return Ok(None) };
    let places = [".", "../lib", "../lib/jitperf"].map(|folder| executable.with_file_name(folder).join(NAME));
    Ok(places.iter().find_map(|path| path.canonicalize().ok()))
}
