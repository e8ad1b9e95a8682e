//! Puts the preload library where a JVM can load it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jitperf_code::roots::directory_of;
use jitperf_engine::mapped_file::path_of;
use jitperf_target::{Target, Temporary, procfs};

use crate::PreloadLibrary;

/// An agent looks for a place for its dump in these by itself.
const USUAL_PLACES: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

/// A copy that was made for the JVM is removed when this is dropped. The loader needs it only once.
pub(super) struct Library {
    /// What the JVM is to give to `dlopen`.
    pub(super) name: PathBuf,
    /// A place that allows code, if none of the usual ones does.
    pub(super) directory_for_dumps: Option<PathBuf>,
    /// The file, and then its folder.
    _made: Vec<Temporary>,
}

impl Library {
    /// The copy that the JVM has already, ours if it can read that, or else a new one.
    pub(super) fn provide(target: &Target, preload: &dyn PreloadLibrary) -> Result<Self> {
        if let Some(loaded) = mapped_path(target.pid, preload.file_name()) {
            // Without its file, the loader still knows the library by its soname.
            let name = if target.open(&loaded).is_ok() { loaded } else { preload.file_name().into() };
            return Ok(Self { name, directory_for_dumps: None, _made: Vec::new() });
        }
        let folder = make_folder(target)?;
        let place = directory_of(&folder.path);
        let is_usual = USUAL_PLACES.iter().any(|usual| place == Path::new(usual));
        let directory_for_dumps = (!is_usual).then(|| place.to_owned());
        if let Some(ours) = preload.installed()?.filter(|ours| is_loadable(target, ours)) {
            return Ok(Self { name: ours, directory_for_dumps, _made: Vec::new() });
        }
        let name = folder.path.join(preload.file_name());
        let copy = target
            .create_file(&name, &preload.contents()?)
            .with_context(|| format!("cannot copy the preload library to its {}", place.display()))?;
        Ok(Self { name, directory_for_dumps, _made: vec![copy, folder] })
    }
}

/// The path that the kernel lists for a mapped file with this name. It says so if the file has been deleted.
fn mapped_path(pid: u32, name: &str) -> Option<PathBuf> {
    let mappings = procfs::mappings(pid).ok()?;
    let mut paths = mappings.iter().filter_map(procfs::path_of);
    paths.find(|path| path_of(path.as_os_str().as_bytes()).ends_with(name)).map(Path::to_owned)
}

/// A new folder in the first place that the JVM's user can write to, and that is not mounted `noexec`.
fn make_folder(target: &Target) -> Result<Temporary> {
    let variable = |name| procfs::variable(target.pid, name).map(|it| PathBuf::from(OsStr::from_bytes(&it)));
    let own_places = [variable("JITPERF_DIR"), procfs::working_directory(target.pid), variable("HOME")];
    let places = USUAL_PLACES.map(PathBuf::from).into_iter().chain(own_places.into_iter().flatten());
    let name = format!("jitperf-library-{:016x}", fastrand::u64(..));
    places
        .filter(|place| place.is_absolute() && target.allows_code(place))
        .find_map(|place| target.create_directory(&place.join(&name)).ok())
        .context("it has no folder that it can write to and that is not mounted noexec")
}

/// Whether the JVM has this very file at the same path, and may run it.
fn is_loadable(target: &Target, library: &Path) -> bool {
    let theirs = target.open(library).and_then(|file| file.metadata());
    let (Ok(ours), Ok(theirs)) = (library.metadata(), theirs) else { return false };
    (ours.dev(), ours.ino()) == (theirs.dev(), theirs.ino()) && target.allows_code(directory_of(library))
}
