//! Where dumps are kept while a program runs, and where the preload library is kept.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;
use tempfile::TempDir;

/// A recorder's directory is named `jitperf-record-PID-XXXXXX`.
pub const RECORDER_PREFIX: &str = "jitperf-record-";

/// The places where dump directories are made, in order of preference.
pub fn bases() -> Vec<PathBuf> {
    let chosen = ["JITPERF_DIR", "JITDUMPDIR"].into_iter().filter_map(env::var_os);
    chosen
        .chain(["/tmp", "/var/tmp", "/dev/shm"].map(Into::into))
        .filter_map(|path| fs::canonicalize(path).ok())
        .collect()
}

/// A private directory for one recording.
pub(crate) fn create() -> io::Result<TempDir> {
    let prefix = format!("{RECORDER_PREFIX}{}-", std::process::id());
    let mut builder = tempfile::Builder::new();
    builder.prefix(&prefix).permissions(fs::Permissions::from_mode(0o700));
    let suits = |base: &PathBuf| is_plain(base) && allows_code(base);
    let made = bases().into_iter().filter(suits).find_map(|base| builder.tempdir_in(base).ok());
    made.map_or_else(|| builder.tempdir(), Ok)
}

/// The places for the preload library, in order of preference. Root's children may become other users, who
/// cannot read its home.
pub(crate) fn caches() -> impl Iterator<Item = PathBuf> {
    let system = geteuid().is_root().then(|| PathBuf::from("/var/cache"));
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let places = [system, chosen, env::home_dir().map(|home| home.join(".cache"))];
    places.into_iter().flatten().filter(|place| place.is_absolute()).map(|place| place.join("jitperf"))
}

/// Makes a directory that all can read, whatever the umask, and that only this user can change.
pub(crate) fn create_public(directory: &Path) -> io::Result<()> {
    let is_mine = |path: &Path| path.metadata().is_ok_and(|found| found.uid() == geteuid().as_raw());
    // Under `sudo`, HOME may be another user's.
    if !directory.ancestors().find(|path| path.exists()).is_some_and(is_mine) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let missing: Vec<_> = directory.ancestors().take_while(|path| !path.exists()).collect();
    fs::create_dir_all(directory)?;
    missing.iter().try_for_each(|path| fs::set_permissions(path, fs::Permissions::from_mode(0o755)))
}

/// Whether files there can be mapped as code, as a library and the marker of a dump are.
pub(crate) fn allows_code(directory: &Path) -> bool {
    statvfs(directory).is_ok_and(|system| !system.f_flag.contains(StatVfsMountFlags::NOEXEC))
}

/// Whether a path can stand in any list of paths or options. `LD_PRELOAD` has no quoting at all.
pub(crate) fn is_plain(path: &Path) -> bool {
    let plain = |letter: char| letter.is_ascii_alphanumeric() || "/._-+@".contains(letter);
    path.to_str().is_some_and(|path| path.chars().all(plain))
}
