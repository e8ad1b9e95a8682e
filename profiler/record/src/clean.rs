//! Finds and removes the dump directories that ended processes left behind.

use std::collections::BTreeSet;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{ffi, fs};

use anyhow::{Result, ensure};
use jitperf_profile::printable;

use crate::directories::{self, RECORDER_PREFIX};
use crate::{Progress, Size, procfs};

/// An agent's directory has no dump for a moment after it is made.
const SETTLING_TIME: Duration = Duration::from_secs(60);

/// Lists on `out` the user's dump directories whose processes have ended, and removes them unless `dry_run`.
///
/// It looks in `places`, or if there are none, where the agent makes its directories.
pub fn clean(places: &[PathBuf], dry_run: bool, out: &mut dyn Write, messages: &mut dyn Write) -> Result<()> {
    for place in places {
        ensure!(place.is_dir(), "{} is not a directory", place.display());
    }
    let places = if places.is_empty() { directories::bases() } else { places.to_vec() };
    let mut found: BTreeSet<_> = places.iter().flat_map(|place| directories::entries(place)).collect();
    found.retain(|path| is_abandoned(path));
    // A forked child still needs its parent's dump, and a process in a container has another id there.
    let mapped = mapped_dumps();
    found.retain(|path| files(path).iter().all(|(owner, file)| !mapped.contains(&(*owner, file.ino()))));
    let in_use = recorder_directories_in_use();
    found.retain(|path| !path.file_name().is_some_and(|name| in_use.contains(name)));

    let mut progress = Progress(messages);
    let (mut count, mut total) = (0, 0);
    for path in &found {
        let size = files(path).iter().map(|(_, file)| file.blocks() * 512).sum();
        let name = path.to_string_lossy();
        if !dry_run && let Err(error) = fs::remove_dir_all(path) {
            progress.warn(format_args!("cannot remove {}: {error}", printable(&name)));
            continue;
        }
        writeln!(out, "{:>9}  {}", Size(size).to_string(), printable(&name))?;
        (count, total) = (count + 1, total + size);
    }
    let verb = if dry_run { "would remove" } else { "removed" };
    let noun = if count == 1 { "directory" } else { "directories" };
    progress.say(format_args!("{verb} {count} {noun}, {}", Size(total)));
    ensure!(count == found.len(), "{} could not be removed", found.len() - count);
    Ok(())
}

fn is_abandoned(path: &Path) -> bool {
    let user = rustix::process::geteuid().as_raw();
    let Some(directory) = path.symlink_metadata().ok().filter(|found| found.is_dir() && found.uid() == user)
    else {
        return false;
    };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let has_ended = |pid: Option<u32>| pid.is_some_and(|pid| !procfs::is_running(pid));
    if let Some(rest) = name.strip_prefix(RECORDER_PREFIX) {
        return has_ended(rest.split_once('-').and_then(|(pid, _)| pid.parse().ok()));
    }
    if !name.starts_with("jitted-") {
        return false;
    }
    // Anything but dumps, and perf's ELF files for them, makes it somebody's own folder.
    let entries = directories::entries(path);
    let settled =
        || directory.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > SETTLING_TIME));
    entries.iter().all(|entry| has_ended(dump_owner(entry).or_else(|| image_owner(entry))))
        && (!entries.is_empty() || settled())
}

fn dump_owner(path: &Path) -> Option<u32> {
    path.file_name()?.to_str()?.strip_prefix("jit-")?.strip_suffix(".dump")?.parse().ok()
}

/// `perf inject --jit` writes `jitted-PID-INDEX.so` beside a dump, and keeps a copy in its own cache.
fn image_owner(path: &Path) -> Option<u32> {
    path.file_name()?.to_str()?.strip_prefix("jitted-")?.strip_suffix(".so")?.split_once('-')?.0.parse().ok()
}

/// The process id in the name of each dump that some process has mapped, with the file's inode.
fn mapped_dumps() -> BTreeSet<(Option<u32>, u64)> {
    let mappings = procfs::processes().into_iter().flat_map(|pid| procfs::mappings(pid).unwrap_or_default());
    let dumps = mappings.map(|map| (dump_owner(ffi::OsStr::from_bytes(&map.path).as_ref()), map.inode));
    dumps.filter(|(owner, _)| owner.is_some()).collect()
}

/// The names of the directories that running processes have from a recorder.
fn recorder_directories_in_use() -> BTreeSet<ffi::OsString> {
    let paths = procfs::processes().into_iter().filter_map(|pid| procfs::variable(pid, "JITPERF_DIR"));
    paths.filter_map(|path| Some(Path::new(ffi::OsStr::from_bytes(&path)).file_name()?.to_owned())).collect()
}

/// Each file below `directory`, with the process id in its name if it is a dump. Links are not followed.
fn files(directory: &Path) -> Vec<(Option<u32>, fs::Metadata)> {
    let below = |path: PathBuf| match path.symlink_metadata() {
        Ok(found) if found.is_dir() => files(&path),
        found => found.into_iter().map(|file| (dump_owner(&path), file)).collect(),
    };
    directories::entries(directory).into_iter().flat_map(below).collect()
}
