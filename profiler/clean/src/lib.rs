//! Finds and removes what recordings leave behind.

mod dumps;
mod images;

use std::fs;
use std::io::{self, Write};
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
    let leftovers = find(places);
    let mut messages = Messages(messages);
    let mut count = 0;
    let mut total_size = 0;
    for leftover in &leftovers {
        let size = leftover.size();
        let name = leftover.directory.to_string_lossy();
        if !dry_run && let Err(error) = leftover.remove() {
            messages.warn(format_args!("cannot remove {}: {error}", printable(&name)));
            continue;
        }
        let part =
            if leftover.is_whole() { String::new() } else { format!(" ({} unused)", leftover.paths.len()) };
        writeln!(out, "{:>9}  {}{part}", Size(size).to_string(), printable(&name))?;
        count += 1;
        total_size += size;
    }
    let verb = if dry_run { "would remove" } else { "removed" };
    let noun = if count == 1 { "directory" } else { "directories" };
    messages.say(format_args!("{verb} {} from {count} {noun}", Size(total_size)));
    ensure!(count == leftovers.len(), "{} could not be removed", leftovers.len() - count);
    Ok(())
}

fn find(places: &[PathBuf]) -> Vec<Leftover> {
    let (dump_places, image_places) = if places.is_empty() {
        (dump_places(), vec![".".into()])
    } else {
        (places.to_vec(), places.to_vec())
    };
    let mut leftovers: Vec<_> = dumps::abandoned(&dump_places).into_iter().map(Leftover::whole).collect();
    for place in &image_places {
        leftovers.extend(images::unused(place));
    }
    leftovers
}

/// A directory that is to be removed, wholly or in part.
struct Leftover {
    directory: PathBuf,
    /// What is to be removed: either the directory itself, or some of its entries.
    paths: Vec<PathBuf>,
}

impl Leftover {
    fn whole(directory: PathBuf) -> Self {
        Self { paths: vec![directory.clone()], directory }
    }

    fn is_whole(&self) -> bool {
        self.paths.contains(&self.directory)
    }

    /// The bytes that the paths take on the disk.
    fn size(&self) -> u64 {
        self.paths.iter().flat_map(|path| files(path)).map(|(_, file)| file.blocks() * 512).sum()
    }

    fn remove(&self) -> io::Result<()> {
        for path in &self.paths {
            fs::remove_file(path).or_else(|_| fs::remove_dir_all(path))?;
        }
        Ok(())
    }
}

/// What a directory holds, or nothing if it cannot be read.
fn entries(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// The file at `path`, or each file below it. Links are not followed.
fn files(path: &Path) -> Vec<(PathBuf, fs::Metadata)> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => entries(path).iter().flat_map(|entry| files(entry)).collect(),
        Ok(file) => vec![(path.to_owned(), file)],
        Err(_) => Vec::new(),
    }
}

/// The metadata at `path`, if that is a directory of this user's and no link.
fn own_directory(path: &Path) -> Option<fs::Metadata> {
    path.symlink_metadata()
        .ok()
        .filter(|found| found.is_dir() && found.uid() == rustix::process::geteuid().as_raw())
}
