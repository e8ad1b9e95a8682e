//! Where a recorded process's log is now, and whether a file there may be trusted.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jitperf_code::roots::Roots;
use jitperf_target::Target;
use jitperf_target::contents::open_regular;

pub(super) struct LogLocation {
    pub(super) path: PathBuf,
    /// The process in whose root the path is, if that process is still running in a container.
    container: Option<Target>,
}

impl LogLocation {
    /// Looks for a process's file in place, then in the process's container, and then beside the recording.
    pub(super) fn find(path: &Path, pid: u32, roots: &Roots) -> Option<Self> {
        let name = Path::new(path.file_name()?);
        if let Some(in_place) = Self::first_existing(roots.everywhere(path)) {
            return Some(in_place);
        }
        if let Some(target) = Target::of(pid)
            && !target.shares_our_root()
            && target.open(path).is_ok()
        {
            return Some(Self { path: path.to_owned(), container: Some(target) });
        }
        Self::first_existing(roots.copies_of(name).chain([roots.beside.join(name), name.to_owned()]))
    }

    pub(super) fn first_existing(mut paths: impl Iterator<Item = PathBuf>) -> Option<Self> {
        paths.find(|path| path.exists()).map(|path| Self { path, container: None })
    }

    pub(super) fn open(&self) -> io::Result<File> {
        match &self.container {
            Some(target) => target.open_by_name(&self.path),
            None => open_regular(&self.path),
        }
    }

    /// Opens a log that only its name ties to the process `pid`.
    ///
    /// Anybody can make a file of that name in `/tmp`, and a recording does not say whose the process was. So as in
    /// perf, the file must be root's or ours. It may also belong to the owner of the recording.
    pub(super) fn open_if_trusted(&self, pid: u32, owner_of_recording: Option<u32>) -> io::Result<File> {
        let file = self.open()?;
        let is_in_our_tmp = self.container.is_none() && self.path.parent() == Some(Path::new("/tmp"));
        if !is_in_our_tmp {
            return Ok(file);
        }
        let is_trusted = |user| {
            user == 0 || user == rustix::process::geteuid().as_raw() || Some(user) == owner_of_recording
        };
        // If the path is a symbolic link, then the link and the file each have an owner.
        let owners = [self.path.symlink_metadata()?.uid(), file.metadata()?.uid()];
        let Some(stranger) = owners.into_iter().find(|&owner| !is_trusted(owner)) else { return Ok(file) };
        // While the process runs, it can vouch for its own user.
        let vouched = Target::of(pid).and_then(|target| target.open_by_name(&self.path).ok());
        vouched
            .ok_or_else(|| io::Error::other(format!("it belongs to user {stranger}, and not to you or root")))
    }
}
