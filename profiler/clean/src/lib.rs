//! Finds and removes what recordings leave behind.

mod dumps;
mod images;

use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jitperf_code::text::printable;
use jitperf_record::{Messages, Size, dump_places};

/// Lists on `out` the user's dump directories whose processes have ended, and the ELF files that no recording
/// beside them needs. Removes them unless `dry_run`.
///
/// It looks in `places`. If there are none, it looks for dumps where the agent makes its directories, and for ELF
/// files in the working directory.
pub fn clean(places: &[PathBuf], dry_run: bool, out: &mut dyn Write, messages: &mut dyn Write) -> Result<()> {
    for place in places {
        ensure!(place.is_dir(), "{} is not a directory", place.display());
    }
    let or = |default| if places.is_empty() { default } else { places.to_vec() };
    let dumps = dumps::abandoned(&or(dump_places())).into_iter().map(|path| (path.clone(), vec![path]));
    let found: Vec<_> =
        dumps.chain(or(vec![".".into()]).iter().flat_map(|place| images::unused(place))).collect();

    let mut messages = Messages(messages);
    let (mut count, mut total) = (0, 0);
    for (directory, paths) in &found {
        let size = paths.iter().flat_map(|path| files(path)).map(|(_, file)| file.blocks() * 512).sum();
        let name = directory.to_string_lossy();
        let remove = |path: &PathBuf| fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
        if !dry_run && let Err(error) = paths.iter().try_for_each(remove) {
            messages.warn(format_args!("cannot remove {}: {error}", printable(&name)));
            continue;
        }
        let part = if paths[0] == *directory { String::new() } else { format!(" ({} unused)", paths.len()) };
        writeln!(out, "{:>9}  {}{part}", Size(size).to_string(), printable(&name))?;
        (count, total) = (count + 1, total + size);
    }
    let verb = if dry_run { "would remove" } else { "removed" };
    let noun = if count == 1 { "directory" } else { "directories" };
    messages.say(format_args!("{verb} {} from {count} {noun}", Size(total)));
    ensure!(count == found.len(), "{} could not be removed", found.len() - count);
    Ok(())
}

/// What a directory holds, or nothing if it cannot be read.
fn entries(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// The file at `path`, or each file below it. Links are not followed.
fn files(path: &Path) -> Vec<(PathBuf, fs::Metadata)> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => entries(path).iter().flat_map(|entry| files(entry)).collect(),
        found => found.into_iter().map(|file| (path.to_owned(), file)).collect(),
    }
}

/// Whether it is a directory of this user's, and no link.
fn own_directory(path: &Path) -> Option<fs::Metadata> {
    path.symlink_metadata()
        .ok()
        .filter(|found| found.is_dir() && found.uid() == rustix::process::geteuid().as_raw())
}
