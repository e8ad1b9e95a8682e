//! One process's view of the file system.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::{fmt, io};

use rustix::fs::OFlags;

use crate::handle::Handle;
use crate::procfs::{self, MemoryMap};
use crate::root::{Root, split};
use crate::user::User;

/// A file, as the kernel names it in a mapping.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Inode {
    pub device: u64,
    pub number: u64,
}

impl Inode {
    pub fn new(major: u32, minor: u32, number: u64) -> Self {
        Self { device: rustix::fs::makedev(major, minor), number }
    }

    fn of(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), number: metadata.ino() }
    }
}

/// A process, with the root and the user that it had when it was last looked at. It can be used after the process ends.
#[derive(Clone)]
pub struct Target {
    pub pid: u32,
    /// Its pid in its own namespace, by which it names its files.
    pub own_pid: u32,
    pub(crate) user: Arc<User>,
    view: Arc<View>,
}

struct View {
    /// `None` if we may not look, or have no descriptor left.
    root: Option<Root>,
    /// Where `/proc` says that the root is.
    root_path: PathBuf,
    /// When a container ends, its mounts are taken off its root. This keeps its perf maps within reach.
    tmp: Option<Root>,
    /// The root and the mount namespace. Processes that share both share their descriptors here.
    identity: Option<[Inode; 2]>,
}

static OUR_VIEW: LazyLock<Arc<View>> = LazyLock::new(|| {
    Arc::new(View {
        root: Root::at(Path::new("/")).ok(),
        root_path: "/".into(),
        tmp: None,
        identity: view_identity("self"),
    })
});

fn view_identity(process: &str) -> Option<[Inode; 2]> {
    let inode = |link| fs::metadata(format!("/proc/{process}/{link}")).ok().map(|found| Inode::of(&found));
    Some([inode("root")?, inode("ns/mnt")?])
}

/// False once the directory has been taken off that root.
fn is_tmp_of(tmp: &Root, root: &Root) -> bool {
    let inode = |handle: &Handle| handle.metadata().ok().map(|found| Inode::of(&found));
    root.find(Path::new("/tmp")).is_ok_and(|now| inode(&now) == inode(&tmp.0))
}

impl View {
    fn of(tid: u32) -> Option<Arc<Self>> {
        let identity = view_identity(&tid.to_string());
        if identity.is_some() && identity == OUR_VIEW.identity {
            return Some(Arc::clone(&OUR_VIEW));
        }
        let root = Root(Handle::at(format!("/proc/{tid}/root")).ok()?);
        let tmp = root.find(Path::new("/tmp")).ok().map(Root);
        let root_path = fs::read_link(format!("/proc/{tid}/root")).ok()?;
        Some(Arc::new(Self { root: Some(root), root_path, tmp, identity }))
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "process {}", self.pid)
    }
}

impl Target {
    /// `None` if there is no such process, or if we may not look into it.
    pub fn of(pid: u32) -> Option<Self> {
        // A main thread that has ended has no root, while the other threads run on.
        let of_another_thread = || procfs::threads(pid).ok()?.into_iter().find_map(View::of);
        let view = View::of(pid).or_else(of_another_thread)?;
        let status = procfs::status(pid)?;
        let own_pid = status.nspid.as_ref().and_then(|pids| u32::try_from(*pids.last()?).ok()).unwrap_or(pid);
        Some(Self { pid, own_pid, user: Arc::new(User::of(&status)), view })
    }

    /// As [`Target::of`]. A process that has ended unseen is taken to have had our user and our root.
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

    /// The same user, with our root. It finds files that a container lacks, such as debug info.
    #[must_use]
    pub fn on_this_machine(&self) -> Self {
        Self { view: Arc::clone(&OUR_VIEW), ..self.clone() }
    }

    pub fn shares_our_root(&self) -> bool {
        Arc::ptr_eq(&self.view, &OUR_VIEW)
    }

    /// Whether it sees the same files as we do, with the same rights.
    pub fn is_like_us(&self) -> bool {
        self.shares_our_root() && self.user.is_ours()
    }

    /// `/proc` shows the files of a process under `chroot` with that directory in front. This takes it off.
    pub fn own_path(&self, listed: &Path) -> PathBuf {
        Path::new("/").join(listed.strip_prefix(&self.view.root_path).unwrap_or(listed))
    }

    /// With the rights that this thread has now.
    pub(crate) fn find(&self, path: &Path) -> io::Result<Handle> {
        let root = self.view.root.as_ref().ok_or(io::ErrorKind::NotFound)?;
        match (&self.view.tmp, path.strip_prefix("/tmp")) {
            (Some(tmp), Ok(rest)) if !is_tmp_of(tmp, root) => tmp.find(rest),
            _ => root.find(path),
        }
    }

    /// Runs `read` as the process's user. If we cannot become that user, we are not root, or have given that up.
    fn reading<T>(&self, read: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let _acting = self.user.act();
        read()
    }

    /// Opens a regular file that the process could open too.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        self.reading(|| self.find(path)?.open(OFlags::RDONLY))
    }

    /// Opens the file of a mapping, or else what the process has at that path now. The caller checks which it is.
    pub fn open_mapped(&self, range: &Range<u64>, path: &Path, inode: Option<Inode>) -> io::Result<File> {
        // Only a privileged user may follow this link. It leads to the file even if that has been deleted.
        let link = format!("/proc/{}/map_files/{:x}-{:x}", self.pid, range.start, range.end);
        // A process that has given up its rights cannot open all that it has mapped.
        let by_inode = |error| match self.find(path) {
            Ok(found) if found.metadata().is_ok_and(|it| Some(Inode::of(&it)) == inode) => {
                found.open(OFlags::RDONLY)
            }
            _ => Err(error),
        };
        Handle::at(link)
            .and_then(|file| file.open(OFlags::RDONLY))
            .or_else(|_| self.open(path))
            .or_else(by_inode)
    }

    /// As [`Target::open_mapped`], for a mapping that [`procfs::mappings`] lists.
    pub fn open_listed(&self, map: &MemoryMap) -> io::Result<File> {
        let path = procfs::path_of(map).ok_or(io::ErrorKind::NotFound)?;
        let inode = Inode::new(map.dev.0.cast_unsigned(), map.dev.1.cast_unsigned(), map.inode);
        self.open_mapped(&(map.address.0..map.address.1), path, Some(inode))
    }

    /// The file that the process is running.
    pub fn open_program(&self) -> io::Result<File> {
        Handle::at(format!("/proc/{}/exe", self.pid))?.open(OFlags::RDONLY)
    }

    /// Opens a file that only its name ties to the process, such as a perf map. Anybody can make one in `/tmp`.
    pub fn open_by_name(&self, path: &Path) -> io::Result<File> {
        let (directory, name) = split(path)?;
        self.reading(|| {
            self.require_trusted(&self.find(directory)?.entry(name)?)?;
            let found = self.find(path)?;
            self.require_trusted(&found)?;
            found.open(OFlags::RDONLY)
        })
    }

    /// As [`Target::open_by_name`], in the process's working directory.
    pub fn open_in_working_directory(&self, name: &OsStr) -> io::Result<File> {
        let directory = Handle::at(format!("/proc/{}/cwd", self.pid))?;
        self.reading(|| {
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

    /// Opens a regular file for which the process has a descriptor, such as one that it has deleted. `is_it` is asked
    /// about the kernel's name for each.
    pub fn open_descriptor(&self, is_it: impl Fn(&Path) -> bool) -> Option<File> {
        self.descriptors(is_it).find_map(|file| self.reading(|| file.open(OFlags::RDONLY)).ok())
    }

    /// The kernel's names for the process's open files.
    pub fn descriptor_names(&self) -> Vec<PathBuf> {
        self.descriptor_links().filter_map(|link| link.read_link().ok()).collect()
    }

    pub(crate) fn descriptors(&self, is_it: impl Fn(&Path) -> bool) -> impl Iterator<Item = Handle> {
        let links =
            self.descriptor_links().filter(move |link| link.read_link().is_ok_and(|name| is_it(&name)));
        links.filter_map(|link| Handle::at(link).ok())
    }

    fn descriptor_links(&self) -> impl Iterator<Item = PathBuf> + use<> {
        fs::read_dir(format!("/proc/{}/fd", self.pid))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    }

    /// Opens for writing a file that the process has mapped as shared and writable, through its descriptor for that.
    pub fn open_shared_memory(&self, name: &Path, inode: Inode) -> Option<File> {
        let is_mapped_one = |file: &Handle| file.metadata().is_ok_and(|found| Inode::of(&found) == inode);
        self.descriptors(|other| other == name).find(is_mapped_one)?.open(OFlags::RDWR).ok()
    }
}
