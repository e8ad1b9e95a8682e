//! A reference to a file that is not open yet, so that its type and its owner can be checked first.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use crate::Inode;
use crate::contents::{require_dense, require_regular};

/// An `O_PATH` descriptor. Making one has no effect on a device, and does not wait for a FIFO.
pub(crate) struct Handle(File);

impl Handle {
    /// Follows links, so use this only for paths that no other process can redirect, such as the links in `/proc/PID`.
    pub(crate) fn at(path: impl AsRef<Path>) -> io::Result<Self> {
        Ok(Self(rustix::fs::open(path.as_ref(), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?.into()))
    }

    /// An entry of this directory. A link is not followed.
    pub(crate) fn entry(&self, name: &OsStr) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(Self(rustix::fs::openat(&self.0, name, flags, Mode::empty())?.into()))
    }

    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    pub(crate) fn metadata(&self) -> io::Result<Metadata> {
        self.0.metadata()
    }

    pub(crate) fn inode(&self) -> Option<Inode> {
        self.metadata().ok().map(|metadata| Inode::of(&metadata))
    }

    /// The text of a symbolic link.
    pub(crate) fn link_target(&self) -> io::Result<PathBuf> {
        Ok(OsString::from_vec(rustix::fs::readlinkat(&self.0, "", Vec::new())?.into_bytes()).into())
    }

    /// A path that leads to this very file, whatever has become of its name.
    pub(crate) fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }

    /// Opens the file, if it is regular and not mostly holes. `O_NONBLOCK` avoids a wait for the holder of a lease.
    pub(crate) fn open(&self, access: OFlags) -> io::Result<File> {
        require_regular(&self.metadata()?)?;
        let file =
            rustix::fs::open(self.path(), access | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?.into();
        require_dense(&file)?;
        Ok(file)
    }
}

impl AsFd for Handle {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
