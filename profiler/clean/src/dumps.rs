//! The dump directories that ended processes left behind.

use std::collections::BTreeSet;
use std::ffi;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jitperf_record::RECORDER_PREFIX;
use jitperf_target::procfs;

use crate::{entries, files, own_directory};

/// An agent's directory has no dump for a moment after it is made.
const SETTLING_TIME: Duration = Duration::from_secs(60);

pub(super) fn abandoned(places: &[PathBuf]) -> BTreeSet<PathBuf> {
    let mut found: BTreeSet<_> = places.iter().flat_map(|place| entries(place)).collect();
    found.retain(|path| is_abandoned(path));
    // A forked child still needs its parent's dump, and a process in a container has another id there.
    let mapped = mapped_dumps();
    found.retain(|path| {
        let mut dumps =
            files(path).into_iter().filter_map(|(path, file)| DumpIdentity::of(&path, file.ino()));
        !dumps.any(|dump| mapped.contains(&dump))
    });
    let in_use = recorder_directories_in_use();
    found.retain(|path| !path.file_name().is_some_and(|name| in_use.contains(name)));
    found
}

fn is_abandoned(path: &Path) -> bool {
    let Some(directory) = own_directory(path) else { return false };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let has_ended = |pid: Option<u32>| pid.is_some_and(|pid| !procfs::is_running(pid));
    if let Some(rest) = name.strip_prefix(RECORDER_PREFIX) {
        return has_ended(rest.split_once('-').and_then(|(pid, _)| pid.parse().ok()));
    }
    if !name.starts_with("jitted-") {
        return false;
    }
    let mut entries = entries(path);
    // While an agent makes its dump, the dump has the second name `records`. A kill can come at that moment.
    entries
        .retain(|entry| !entry.ends_with("records") || entry.metadata().is_ok_and(|file| file.nlink() < 2));
    if entries.is_empty() {
        return directory.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > SETTLING_TIME));
    }
    // Anything but dumps, and perf's ELF files for them, makes it somebody's own folder.
    entries.iter().all(|entry| has_ended(dump_owner(entry).or_else(|| image_owner(entry))))
}

/// The pid in the name `jit-PID.dump`.
fn dump_owner(path: &Path) -> Option<u32> {
    path.file_name()?.to_str()?.strip_prefix("jit-")?.strip_suffix(".dump")?.parse().ok()
}

/// `perf inject --jit` writes `jitted-PID-INDEX.so` beside a dump, and keeps a copy in its own cache.
fn image_owner(path: &Path) -> Option<u32> {
    path.file_name()?.to_str()?.strip_prefix("jitted-")?.strip_suffix(".so")?.split_once('-')?.0.parse().ok()
}

/// The dumps that some process has mapped.
fn mapped_dumps() -> BTreeSet<DumpIdentity> {
    let mappings = procfs::processes().into_iter().flat_map(|pid| procfs::mappings(pid).unwrap_or_default());
    mappings.filter_map(|map| DumpIdentity::of(procfs::path_of(&map)?, map.inode)).collect()
}

/// Identifies a dump whose path differs from one mount namespace to another.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DumpIdentity {
    owner: u32,
    inode: u64,
}

impl DumpIdentity {
    fn of(path: &Path, inode: u64) -> Option<Self> {
        Some(Self { owner: dump_owner(path)?, inode })
    }
}

/// The names of the directories that running processes have from a recorder.
fn recorder_directories_in_use() -> BTreeSet<ffi::OsString> {
    let paths = procfs::processes().into_iter().filter_map(|pid| procfs::variable(pid, "JITPERF_DIR"));
    paths.filter_map(|path| Some(Path::new(ffi::OsStr::from_bytes(&path)).file_name()?.to_owned())).collect()
}
