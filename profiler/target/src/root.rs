//! A directory that no path can leave.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Component, Path};

use rustix::fs::{AtFlags, unlinkat};
use rustix::io::Errno;

use crate::handle::Handle;

/// How many symbolic links a path may lead through. The kernel has the same limit.
const MAX_LINKS: usize = 40;
/// How many directories deep a path may lead. Each level takes a descriptor while a path is resolved.
const MAX_DEPTH: usize = 256;

/// Paths are resolved as if the process had this directory as its `/`.
///
/// That is done a name at a time, since `openat2` needs Linux 5.6, and many sandboxes refuse it. A link is only ever
/// read as text, so those in a container's `/proc` lead nowhere else either.
pub struct Root(pub(crate) Handle);

impl Root {
    /// Makes a root of a directory of our own, in which other users may write.
    pub fn at(directory: &Path) -> io::Result<Self> {
        Handle::at(directory).map(Self)
    }

    pub(crate) fn find(&self, path: &Path) -> io::Result<Handle> {
        // The names that are still to be resolved, with the next name last.
        let mut names = Vec::new();
        push_names(path, &mut names);
        // The entries from just below the root down to the current one. `..` goes back through this list, so a
        // directory that is moved meanwhile does not lead outside.
        let mut reached: Vec<Handle> = Vec::new();
        let mut links = 0;
        while let Some(name) = names.pop() {
            if name == ".." {
                reached.pop();
                continue;
            }
            let entry = reached.last().unwrap_or(&self.0).entry(&name)?;
            if entry.metadata()?.is_symlink() {
                links += 1;
                let target = entry.link_target()?;
                if target.is_absolute() {
                    reached.clear();
                }
                push_names(&target, &mut names);
            } else {
                reached.push(entry);
            }
            if links > MAX_LINKS || reached.len() > MAX_DEPTH {
                return Err(Errno::LOOP.into());
            }
        }
        match reached.pop() {
            Some(entry) => Ok(entry),
            None => self.0.try_clone(),
        }
    }

    /// Removes a file, a link or an empty directory.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        let (directory, name) = split(path)?;
        remove_entry(&self.find(directory)?, name)
    }
}

/// Pushes the names in `path` in reverse, so that the first name is popped first.
fn push_names(path: &Path, names: &mut Vec<OsString>) {
    let is_step = |part: &Component<'_>| matches!(part, Component::Normal(_) | Component::ParentDir);
    names.extend(path.components().rev().filter(is_step).map(|part| part.as_os_str().to_owned()));
}

/// Splits a path into its directory and its last name.
pub(crate) fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    path.parent().zip(path.file_name()).ok_or_else(|| io::ErrorKind::InvalidInput.into())
}

pub(crate) fn remove_entry(directory: &Handle, name: &OsStr) -> io::Result<()> {
    match unlinkat(directory, name, AtFlags::empty()) {
        Err(Errno::ISDIR) => Ok(unlinkat(directory, name, AtFlags::REMOVEDIR)?),
        result => Ok(result?),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use rustix::fs::OFlags;

    use super::*;

    #[test]
    fn no_link_and_no_dots_lead_outside() {
        let outside = tempfile::tempdir().unwrap();
        let inside = outside.path().join("root");
        fs::create_dir_all(inside.join("a/b")).unwrap();
        fs::write(outside.path().join("file"), "outside").unwrap();
        fs::write(inside.join("file"), "inside").unwrap();
        let links = [
            ("absolute", "/file".into()),
            ("upwards", "../../../../file".into()),
            ("folder", "/a/b/../..".into()),
            ("host", outside.path().join("file")),
            (
                "magic",
                Path::new("/proc/self/root").join(outside.path().strip_prefix("/").unwrap()).join("file"),
            ),
            ("loop", "loop".into()),
        ];
        for (name, target) in links {
            symlink(target, inside.join("a").join(name)).unwrap();
        }
        let root = Root::at(&inside).unwrap();
        let read = |path: &str| io::read_to_string(root.find(path.as_ref())?.open(OFlags::RDONLY)?);
        for path in ["/file", "../file", "/a/absolute", "a/upwards", "/a/folder/file", "a/folder/../file"] {
            assert_eq!(read(path).unwrap(), "inside", "{path}");
        }
        for path in ["/a/host", "/a/magic", "/a/loop", "/a/b", "/"] {
            assert!(read(path).is_err(), "{path}");
        }
        root.remove("/a/folder/../file".as_ref()).unwrap();
        assert!(!inside.join("file").exists() && outside.path().join("file").exists());
    }
}
