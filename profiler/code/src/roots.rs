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
pub enum Place {
    /// A directory of this machine that stands for `/`.
    Directory(PathBuf),
    Process(Target),
}

impl Place {
    pub fn open(&self, path: &Path) -> io::Result<File> {
        match self {
            Self::Directory(root) => contents::open_regular(&root.join(relative(path))),
            Self::Process(target) => target.open(path),
        }
    }
}

#[derive(Clone, Default)]
pub struct Roots {
    /// Directories that stand for `/`. With none, the recording is taken to be from this machine.
    pub stand_ins: Vec<PathBuf>,
    /// The directory that the recording is in.
    pub beside: PathBuf,
}

impl Roots {
    pub fn new(recording: &Path, symfs: Option<&Path>) -> Self {
        let beside = directory_of(recording).to_owned();
        let archive = beside.join(ARCHIVE_NOTE).exists().then(|| beside.join(ARCHIVE_ROOT));
        Self { stand_ins: symfs.map(Path::to_owned).into_iter().chain(archive).collect(), beside }
    }

    pub fn places(&self) -> impl Iterator<Item = Place> {
        self.stand_ins.iter().cloned().map(Place::Directory)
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

pub fn directory_of(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A path from a recording, made relative and unable to leave the directory that it is joined to.
pub fn relative(path: &Path) -> PathBuf {
    path.components().filter(|part| matches!(part, Component::Normal(_))).collect()
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
