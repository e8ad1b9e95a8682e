//! The ELF files in `NAME.jit` directories that no recording needs any more.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use jitperf_engine::mapped_file::{COPIES, IMAGE_DIRECTORY_SUFFIX, path_of, within_images};
use jitperf_perf_data::{Event, Recording, kind};

use crate::{entries, own_directory};

/// Copies of a recording are looked for this many folders down.
const DEPTH: usize = 2;

/// Each directory of images in `place` that has something to remove, with those paths.
pub(super) fn unused(place: &Path) -> Vec<(PathBuf, Vec<PathBuf>)> {
    let is_of_images =
        |path: &PathBuf| path.as_os_str().as_bytes().ends_with(IMAGE_DIRECTORY_SUFFIX.as_bytes());
    let mut directories: Vec<_> = entries(place).into_iter().filter(is_of_images).collect();
    directories.retain(|directory| own_directory(directory).is_some() && !is_being_written(directory));
    if directories.is_empty() {
        return Vec::new();
    }
    let mut needed = BTreeSet::new();
    note_needs(place, DEPTH, &mut needed);
    let unused = directories.into_iter().map(|directory| {
        let (all, copies) = (entries(&directory), entries(&directory.join(COPIES)));
        let images = all.iter().filter(|path| is_image(path)).chain(&copies);
        let mut unused: Vec<_> = images
            .filter(|path| within_images(path).is_some_and(|it| !needed.contains(&it)))
            .cloned()
            .collect();
        let others = all.iter().filter(|path| path.ends_with(COPIES) || path.ends_with(".build-id")).count();
        if unused.len() + others == all.len() + copies.len() {
            unused = vec![directory.clone()];
        }
        (directory, unused)
    });
    unused.filter(|(_, unused)| !unused.is_empty()).collect()
}

fn is_image(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_bytes().starts_with(b"jit") && name.as_bytes().ends_with(b".so"))
}

/// Whoever writes a recording holds a lock on it. It may still be called `NAME.partial`.
fn is_being_written(directory: &Path) -> bool {
    let names = [directory.with_extension(""), directory.with_extension("partial")];
    names.iter().any(|name| jitperf_convert::is_being_written(name))
}

/// Notes each path that a recording in `directory` has in a directory of images, and the folders above it.
fn note_needs(directory: &Path, depth: usize, needed: &mut BTreeSet<PathBuf>) {
    for path in entries(directory) {
        if depth > 0 && path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            note_needs(&path, depth - 1, needed);
        } else if let Some(Ok(recording)) = path.is_file().then(|| Recording::open(&path)) {
            let mut note = |path: &[u8]| {
                needed.extend(
                    within_images(path_of(path)).iter().flat_map(|it| it.ancestors().map(Path::to_owned)),
                )
            };
            recording.features.build_ids().for_each(|entry| note(entry.path));
            // A recorder that was killed may have left no table of build ids.
            recording.scan(drop, |record| {
                if let Some(Event::Mmap(mmap)) =
                    (record.kind() != kind::SAMPLE).then(|| recording.schema.event(record))
                {
                    note(mmap.path);
                }
            });
        }
    }
}
