//! Where the recorded machine's files are now.

use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};

use jitperf_target::{Target, contents};

/// In an archive, the directory beside the recording that stands for `/`.
pub const ARCHIVE_ROOT: &str = "root";
/// The file by which an unpacked archive is known.
pub const ARCHIVE_NOTE: &str = "jitperf-archive.txt";

/// Where the paths of a recorded process may lead.
#[derive(Clone)]
pub enum SearchRoot {
    /// A directory of this machine that stands for `/`.
    Directory(PathBuf),
    /// The root of a running process.
    Process(Target),
}

impl SearchRoot {
    /// Opens the regular file that this place has at a recorded path.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        match self {
            Self::Directory(root) => contents::open_regular(&root.join(relative(path))),
            Self::Process(target) => target.open(path),
        }
    }
}

/// The directories in which a recording's files are looked for.
#[derive(Clone, Default)]
pub struct Roots {
    /// Directories that stand for `/`. With none, the recording is taken to be from this machine.
    pub stand_ins: Vec<PathBuf>,
    /// The directory that the recording is in.
    pub beside: PathBuf,
}

impl Roots {
    /// The roots for the recording at this path: the user's `--symfs`, then the archive that holds the recording.
    pub fn new(recording: &Path, symfs: Option<&Path>) -> Self {
        let beside = directory_of(recording).to_owned();
        let mut stand_ins = Vec::new();
        if let Some(symfs) = symfs {
            stand_ins.push(symfs.to_owned());
        }
        if beside.join(ARCHIVE_NOTE).exists() {
            stand_ins.push(beside.join(ARCHIVE_ROOT));
        }
        Self { stand_ins, beside }
    }

    /// Each stand-in, as a [`SearchRoot`].
    pub fn places(&self) -> impl Iterator<Item = SearchRoot> {
        self.stand_ins.iter().cloned().map(SearchRoot::Directory)
    }

    /// `path` under each stand-in.
    pub fn copies_of(&self, path: &Path) -> impl Iterator<Item = PathBuf> {
        let path = relative(path);
        self.stand_ins.iter().map(move |root| root.join(&path))
    }

    /// `path` under each stand-in, then on this machine.
    pub fn everywhere(&self, path: &Path) -> impl Iterator<Item = PathBuf> {
        self.copies_of(path).chain([path.to_owned()])
    }
}

/// The directory that holds a file. For a bare name, that is `.`.
pub fn directory_of(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A path from a recording, made relative and unable to leave the directory that it is joined to.
pub fn relative(path: &Path) -> PathBuf {
    path.components().filter(|part| matches!(part, Component::Normal(_))).collect()
}

/// Appends to the last name of a path, and keeps any extension.
pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
