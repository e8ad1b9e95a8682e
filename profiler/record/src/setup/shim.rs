//! Puts the preload library, which this executable carries, where the loader can find it.
//!
//! The copy stays after the recording: a daemon may still name it, and the recording has samples in it.

use std::borrow::Cow;
use std::env;
use std::fs::{self, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jitperf_runtimes::PreloadLibrary;

use crate::directories;

pub(crate) const NAME: &str = jitperf_sampler::PRELOAD_LIBRARY;

/// Empty in a build for a system without glibc.
static CARRIED: &[u8] = include_bytes!(env!("JITPERF_CARRIED_SHIM"));

/// As [`installed`]. If no cache takes the carried library, it is put into `last_resort`.
pub(crate) fn find(last_resort: &Path) -> Result<Option<PathBuf>> {
    let installed = installed()?;
    if installed.is_some() || !is_carried() || CARRIED.is_empty() {
        return Ok(installed);
    }
    let library = unpack(&last_resort.join(version()));
    library.map(Some).context("cannot write the preload library; name a folder for it in XDG_CACHE_HOME")
}

/// `$JITPERF_SHIM`, where an empty value means none; or else a copy of the carried library in a cache.
pub(crate) fn installed() -> Result<Option<PathBuf>> {
    if let Some(path) = env::var_os("JITPERF_SHIM") {
        let found = (!path.is_empty()).then(|| fs::canonicalize(&path)).transpose();
        return found.with_context(|| format!("cannot use {}, which JITPERF_SHIM names", path.display()));
    }
    if CARRIED.is_empty() {
        return Ok(None);
    }
    let version = version();
    Ok(directories::caches().find_map(|cache| unpack(&cache.join(&version)).ok()))
}

/// The preload library, for a runtime that loads it into a running process.
pub(crate) struct Shim;

impl PreloadLibrary for Shim {
    fn file_name(&self) -> &'static str {
        NAME
    }

    fn installed(&self) -> Result<Option<PathBuf>> {
        installed()
    }

    fn contents(&self) -> Result<Cow<'static, [u8]>> {
        if is_carried() && !CARRIED.is_empty() {
            return Ok(CARRIED.into());
        }
        Ok(fs::read(installed()?.context("there is no preload library")?)?.into())
    }
}

fn version() -> String {
    let mut hasher = DefaultHasher::new();
    CARRIED.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// Whether [`find`] gives a copy of ours, beside which more may be written.
pub(super) fn is_carried() -> bool {
    env::var_os("JITPERF_SHIM").is_none()
}

fn unpack(directory: &Path) -> Result<PathBuf> {
    directories::create_public(directory)?;
    ensure!(directories::allows_code(directory), "{} is mounted noexec", directory.display());
    Ok(put(directory, CARRIED)?)
}

/// Makes sure that `directory` has a library with our name and these contents.
pub(super) fn put(directory: &Path, contents: &[u8]) -> io::Result<PathBuf> {
    let library = directory.join(NAME);
    if !fs::read(&library).is_ok_and(|bytes| bytes == contents) {
        // Another recorder may be doing the same, while its program loads the library.
        jitperf_target::whole_file::write(&library, ".tmp*", 0o600, |file| {
            file.write_all(contents)?;
            file.set_permissions(Permissions::from_mode(0o644))
        })?;
    }
    Ok(library)
}
