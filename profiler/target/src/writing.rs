//! Changes a process's file system, and talks to its sockets. All of it is done as that process's user, or not at all.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, StatVfsMountFlags};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use crate::Target;
use crate::handle::Handle;
use crate::root::{remove_entry, split};
use crate::user::Acting;

/// A file or a directory that we have made for a process. It is removed when this is dropped.
pub struct Temporary {
    target: Target,
    directory: Handle,
    name: OsString,
    /// The path, as the process sees it.
    pub path: PathBuf,
}

impl Target {
    /// Fails if we cannot become the process's user. Unlike reading, writing never falls back on our own user.
    fn act_as_user(&self) -> io::Result<Option<Acting>> {
        self.user
            .act()
            .map_err(|cause| io::Error::new(cause.kind(), format!("cannot act as its user: {cause}")))
    }

    /// Makes a file that was not there, and that only the process's user can read.
    pub fn create_file(&self, path: &Path, contents: &[u8]) -> io::Result<Temporary> {
        let (directory, name) = split(path)?;
        let _acting = self.act_as_user()?;
        let directory = self.find(directory)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(rustix::fs::openat(&directory, name, flags, Mode::RUSR | Mode::WUSR)?);
        // This comes before the write, so that a failed write removes the file.
        let made = Temporary { target: self.clone(), directory, name: name.into(), path: path.into() };
        file.write_all(contents)?;
        Ok(made)
    }

    /// Makes a directory that was not there. It must be empty by the time that the result is dropped.
    pub fn create_directory(&self, path: &Path) -> io::Result<Temporary> {
        let (directory, name) = split(path)?;
        let _acting = self.act_as_user()?;
        let directory = self.find(directory)?;
        rustix::fs::mkdirat(&directory, name, Mode::RWXU)?;
        Ok(Temporary { target: self.clone(), directory, name: name.into(), path: path.into() })
    }

    /// Removes a file, a link or an empty directory.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        let (directory, name) = split(path)?;
        let _acting = self.act_as_user()?;
        remove_entry(&self.find(directory)?, name)
    }

    /// Whether the files in a directory can be mapped as code.
    pub fn allows_code(&self, directory: &Path) -> bool {
        let Ok(directory) = self.find(directory) else { return false };
        rustix::fs::fstatvfs(directory).is_ok_and(|mount| !mount.f_flag.contains(StatVfsMountFlags::NOEXEC))
    }

    /// Connects to a socket on which this very process listens. It does not wait for room in the socket's queue.
    pub fn connect(&self, path: &Path) -> io::Result<UnixStream> {
        let _acting = self.act_as_user()?;
        let found = self.find(path)?;
        if !found.metadata()?.file_type().is_socket() {
            return Err(io::Error::other("it is not a socket"));
        }
        self.require_trusted(&found)?;
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        net::connect(&socket, &SocketAddrUnix::new(found.path())?)?;
        if net::sockopt::socket_peercred(&socket)?.pid.as_raw_pid().cast_unsigned() != self.pid {
            return Err(io::Error::other("another process listens on it"));
        }
        let stream = UnixStream::from(socket);
        stream.set_nonblocking(false)?;
        Ok(stream)
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if let Ok(_acting) = self.target.act_as_user() {
            // The process may have removed the entry itself.
            let _ = remove_entry(&self.directory, &self.name);
        }
    }
}
