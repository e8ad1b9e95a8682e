//! The ELF files in `NAME.jit` directories that no recording needs any more.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use jitperf_engine::mapped_file::{COPIES, IMAGE_DIRECTORY_SUFFIX, path_of, within_images};
use jitperf_perf_data::{Event, Recording, kind};

use crate::{Leftover, entries, own_directory};

/// Copies of a recording are looked for this many folders down.
const DEPTH: usize = 2;

/// Each directory of images in `place` that has something to remove.
pub(super) fn unused(place: &Path) -> Vec<Leftover> {
    let mut directories = entries(place);
    directories.retain(|path| {
        path.as_os_str().as_bytes().ends_with(IMAGE_DIRECTORY_SUFFIX.as_bytes())
            && own_directory(path).is_some()
            && !is_being_written(path)
    });
    if directories.is_empty() {
        return Vec::new();
    }
    let mut needed = BTreeSet::new();
    note_needs_below(place, DEPTH, &mut needed);
    directories.into_iter().filter_map(|directory| unused_in(directory, &needed)).collect()
}

fn unused_in(directory: PathBuf, needed: &BTreeSet<PathBuf>) -> Option<Leftover> {
    let all = entries(&directory);
    let copies = entries(&directory.join(COPIES));
    let mut unused = Vec::new();
    for image in all.iter().filter(|path| is_image(path)).chain(&copies) {
        if within_images(image).is_some_and(|name| !needed.contains(&name)) {
            unused.push(image.clone());
        }
    }
    // These two folders are of no use without images.
    let folders = all.iter().filter(|path| path.ends_with(COPIES) || path.ends_with(".build-id")).count();
    if unused.len() + folders == all.len() + copies.len() {
        Some(Leftover::whole(directory))
    } else if unused.is_empty() {
        None
    } else {
        Some(Leftover { directory, paths: unused })
    }
}

fn is_image(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_bytes().starts_with(b"jit") && name.as_bytes().ends_with(b".so"))
}

/// Whoever writes a recording holds a lock on it. The recording may still be called `NAME.partial`.
fn is_being_written(directory: &Path) -> bool {
    let names = [directory.with_extension(""), directory.with_extension("partial")];
    names.iter().any(|name| jitperf_convert::is_being_written(name))
}

/// Notes the needs of each recording in `directory`, and in folders down to `depth` below it.
fn note_needs_below(directory: &Path, depth: usize, needed: &mut BTreeSet<PathBuf>) {
    for path in entries(directory) {
        if depth > 0 && path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            note_needs_below(&path, depth - 1, needed);
        } else if path.is_file()
            && let Ok(recording) = Recording::open(&path)
        {
            note_needs_of(&recording, needed);
        }
    }
}

/// Notes each path that the recording has in a directory of images, and the folders above that path.
fn note_needs_of(recording: &Recording, needed: &mut BTreeSet<PathBuf>) {
    let mut note = |path: &[u8]| {
        if let Some(image) = within_images(path_of(path)) {
            needed.extend(image.ancestors().map(Path::to_owned));
        }
    };
    for entry in recording.features.build_ids() {
        note(entry.path);
    }
    // A recorder that was killed may have left no table of build ids.
    recording.scan(drop, |record| {
        if record.kind() != kind::SAMPLE
            && let Event::Mmap(mmap) = recording.schema.event(record)
        {
            note(mmap.path);
        }
    });
}
