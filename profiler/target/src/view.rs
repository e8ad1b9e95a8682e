//! The file system as one process sees it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::{fs, io};

use crate::Inode;
use crate::handle::Handle;
use crate::root::Root;

pub(crate) struct FileSystemView {
    /// `None` if we may not open the root, or have no descriptor left.
    root: Option<Root>,
    /// Where `/proc` says that the root is.
    pub(crate) root_path: PathBuf,
    /// The process's `/tmp`. When a container ends, its mounts are taken off its root, and this descriptor keeps its
    /// perf maps within reach.
    tmp: Option<Root>,
    identity: Option<ViewIdentity>,
}

/// Two processes see the same files if both of these agree.
#[derive(PartialEq)]
struct ViewIdentity {
    root: Inode,
    mount_namespace: Inode,
}

/// Our own view. All processes with the same view share this value, and so need no descriptors of their own.
pub(crate) static OUR_VIEW: LazyLock<Arc<FileSystemView>> = LazyLock::new(|| {
    Arc::new(FileSystemView {
        root: Root::at(Path::new("/")).ok(),
        root_path: "/".into(),
        tmp: None,
        identity: ViewIdentity::of("self"),
    })
});

impl ViewIdentity {
    /// `process` is the name of a directory in `/proc`.
    fn of(process: &str) -> Option<Self> {
        let inode = |link| Some(Inode::of(&fs::metadata(format!("/proc/{process}/{link}")).ok()?));
        Some(Self { root: inode("root")?, mount_namespace: inode("ns/mnt")? })
    }
}

impl FileSystemView {
    pub(crate) fn of_thread(tid: u32) -> Option<Arc<Self>> {
        let identity = ViewIdentity::of(&tid.to_string());
        if identity.is_some() && identity == OUR_VIEW.identity {
            return Some(Arc::clone(&OUR_VIEW));
        }
        let root = Root(Handle::at(format!("/proc/{tid}/root")).ok()?);
        let tmp = root.find(Path::new("/tmp")).ok().map(Root);
        let root_path = fs::read_link(format!("/proc/{tid}/root")).ok()?;
        Some(Arc::new(Self { root: Some(root), root_path, tmp, identity }))
    }

    /// Resolves a path, with the rights that this thread has now.
    pub(crate) fn find(&self, path: &Path) -> io::Result<Handle> {
        let root = self.root.as_ref().ok_or(io::ErrorKind::NotFound)?;
        if let Some(tmp) = &self.tmp
            && let Ok(path_in_tmp) = path.strip_prefix("/tmp")
            && !is_still_mounted(tmp, root)
        {
            return tmp.find(path_in_tmp);
        }
        root.find(path)
    }
}

/// Whether `tmp` is still the directory `/tmp` of `root`.
fn is_still_mounted(tmp: &Root, root: &Root) -> bool {
    root.find(Path::new("/tmp")).is_ok_and(|current| current.inode() == tmp.0.inode())
}
