//! Opens a process's files for reading, inside its root and as its user.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use rustix::fs::OFlags;

use crate::Inode;
use crate::handle::Handle;
use crate::procfs::{self, MemoryMap};
use crate::root::split;
use crate::user::User;
use crate::view::{FileSystemView, OUR_VIEW};

/// A process, with the root and the user that it had when it was last looked at. A target stays usable after
/// the process ends.
#[derive(Clone)]
pub struct Target {
    /// The pid in our namespace.
    pub pid: u32,
    /// The pid in the process's own namespace, by which the process names its files.
    pub own_pid: u32,
    pub(crate) user: Arc<User>,
    view: Arc<FileSystemView>,
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "process {}", self.pid)
    }
}

impl Target {
    /// Looks at a process. Returns `None` if there is no such process, or if we may not look into it.
    pub fn of(pid: u32) -> Option<Self> {
        // A main thread that has ended has no root, while the other threads run on.
        let of_another_thread = || procfs::threads(pid).ok()?.into_iter().find_map(FileSystemView::of_thread);
        let view = FileSystemView::of_thread(pid).or_else(of_another_thread)?;
        let status = procfs::status_text(pid)?;
        let own_pid = procfs::numbers_in_status(&status, "NSpid").pop().unwrap_or(pid);
        Some(Self { pid, own_pid, user: Arc::new(User::of(&status)?), view })
    }

    /// Like [`Target::of`], but assumes our user and our root for a process that has already ended.
    pub fn of_or_like_us(pid: u32) -> Self {
        Self::of(pid).unwrap_or_else(|| Self {
            pid,
            own_pid: pid,
            user: Arc::new(User::ours()),
            view: Arc::clone(&OUR_VIEW),
        })
    }

    /// The process as it is now, or as it was if it has ended.
    #[must_use]
    pub fn refreshed(&self) -> Self {
        Self::of(self.pid).unwrap_or_else(|| self.clone())
    }

    /// A target with the same user but with our root, for files that a container lacks, such as debug info.
    #[must_use]
    pub fn on_this_machine(&self) -> Self {
        Self { view: Arc::clone(&OUR_VIEW), ..self.clone() }
    }

    /// Whether the process has our root and our mount namespace.
    pub fn shares_our_root(&self) -> bool {
        Arc::ptr_eq(&self.view, &OUR_VIEW)
    }

    /// Whether the process sees the same files as we do, with the same rights.
    pub fn is_like_us(&self) -> bool {
        self.shares_our_root() && self.user.is_ours()
    }

    /// The path by which the process knows a file that `/proc` lists. For a process under `chroot`, `/proc` puts the
    /// root's directory in front.
    pub fn own_path(&self, listed: &Path) -> PathBuf {
        Path::new("/").join(listed.strip_prefix(&self.view.root_path).unwrap_or(listed))
    }

    /// Resolves a path inside the process's root, with the rights that this thread has now.
    pub(crate) fn find(&self, path: &Path) -> io::Result<Handle> {
        self.view.find(path)
    }

    /// Runs `read` as the process's user. If we cannot become that user, we have no privileges that the process
    /// could abuse, so `read` runs as our own user.
    fn read_as_user<T>(&self, read: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let _acting = self.user.act();
        read()
    }

    /// Opens a regular file that the process could open too.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        self.read_as_user(|| self.find(path)?.open(OFlags::RDONLY))
    }

    /// Opens the file of a mapping, or else the file that the process has at that path now. The caller must check
    /// whether that is still the same file.
    pub fn open_mapped(&self, range: &Range<u64>, path: &Path, inode: Option<Inode>) -> io::Result<File> {
        // Only a privileged user may follow this link. It leads to the file even if that has been deleted.
        let link = format!("/proc/{}/map_files/{:x}-{:x}", self.pid, range.start, range.end);
        if let Ok(file) = Handle::at(link).and_then(|handle| handle.open(OFlags::RDONLY)) {
            return Ok(file);
        }
        let error = match self.open(path) {
            Ok(file) => return Ok(file),
            Err(error) => error,
        };
        // A process that has given up its rights cannot open all that it has mapped. So we use our own rights, but
        // only for the very file that is mapped.
        match self.find(path) {
            Ok(found) if inode.is_some() && found.inode() == inode => found.open(OFlags::RDONLY),
            _ => Err(error),
        }
    }

    /// Like [`Target::open_mapped`], for a mapping that [`procfs::mappings`] lists.
    pub fn open_listed(&self, map: &MemoryMap) -> io::Result<File> {
        let path = procfs::path_of(map).ok_or(io::ErrorKind::NotFound)?;
        let (start, end) = map.address;
        self.open_mapped(&(start..end), path, Some(Inode::of_mapping(map)))
    }

    /// Opens the program that the process is running.
    pub fn open_program(&self) -> io::Result<File> {
        Handle::at(format!("/proc/{}/exe", self.pid))?.open(OFlags::RDONLY)
    }

    /// Opens a file that only its name ties to the process, such as a perf map. Anybody can make such a file in
    /// `/tmp`, so the owner is checked.
    pub fn open_by_name(&self, path: &Path) -> io::Result<File> {
        let (directory, name) = split(path)?;
        self.read_as_user(|| {
            // If the name is a link, both the link and the file must have a trusted owner.
            self.require_trusted(&self.find(directory)?.entry(name)?)?;
            let found = self.find(path)?;
            self.require_trusted(&found)?;
            found.open(OFlags::RDONLY)
        })
    }

    /// Like [`Target::open_by_name`], in the process's working directory.
    pub fn open_in_working_directory(&self, name: &OsStr) -> io::Result<File> {
        let directory = Handle::at(format!("/proc/{}/cwd", self.pid))?;
        self.read_as_user(|| {
            let found = directory.entry(name)?;
            self.require_trusted(&found)?;
            found.open(OFlags::RDONLY)
        })
    }

    pub(crate) fn require_trusted(&self, file: &Handle) -> io::Result<()> {
        let owner = file.metadata()?.uid();
        if self.user.trusts(owner) {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "it belongs to user {owner}, and not to process {}'s user or root",
            self.pid
        )))
    }

    /// Opens a regular file for which the process has a descriptor, such as a deleted file. `is_wanted` is asked
    /// about the kernel's name for each open file.
    pub fn open_descriptor(&self, is_wanted: impl Fn(&Path) -> bool) -> Option<File> {
        self.descriptors(is_wanted).find_map(|file| self.read_as_user(|| file.open(OFlags::RDONLY)).ok())
    }

    /// The kernel's names for the process's open files.
    pub fn descriptor_names(&self) -> Vec<PathBuf> {
        self.descriptor_links().filter_map(|link| link.read_link().ok()).collect()
    }

    pub(crate) fn descriptors(&self, is_wanted: impl Fn(&Path) -> bool) -> impl Iterator<Item = Handle> {
        let links =
            self.descriptor_links().filter(move |link| link.read_link().is_ok_and(|name| is_wanted(&name)));
        links.filter_map(|link| Handle::at(link).ok())
    }

    fn descriptor_links(&self) -> impl Iterator<Item = PathBuf> + use<> {
        // A process that has ended has no descriptors.
        let entries = fs::read_dir(format!("/proc/{}/fd", self.pid)).into_iter().flatten();
        entries.filter_map(|entry| Some(entry.ok()?.path()))
    }

    /// Opens a file for writing through the process's descriptor. The process must have mapped the file as shared and
    /// writable, and `inode` must come from that mapping.
    pub fn open_shared_memory(&self, name: &Path, inode: Inode) -> Option<File> {
        let handle = self.descriptors(|other| other == name).find(|handle| handle.inode() == Some(inode))?;
        handle.open(OFlags::RDWR).ok()
    }
}
