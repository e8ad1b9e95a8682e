//! What lies behind a mapping, and what both finders of files know about paths and versions.

mod copies;
mod identity;
mod log_names;

use std::cell::{Cell, OnceCell};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use jitperf_code::{Binary, ModuleId};
use jitperf_perf_data::{FileIdentity, Mmap};

pub(crate) use self::copies::CopyName;
pub use self::copies::{COPIES, IMAGE_DIRECTORY_SUFFIX, copy_key, within_images};
pub(crate) use self::identity::{InodeMatch, has_build_id, inode_of};
pub use self::log_names::pid_of_dump;
pub(crate) use self::log_names::{is_older, unmarked_dump_path};
pub use self::log_names::{perf_map_path, pid_in_name, pid_of_perf_map};
use crate::RuntimeId;

/// How the name of an image starts if it holds interpreted functions, and no others.
pub const INTERPRETED_IMAGE_PREFIX: &str = "jit-interpreted-";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Backing {
    /// Memory with no file that could be read later: anonymous, the heap, a memfd.
    Memory,
    Vdso,
    /// A jitdump, mapped to announce it. The name holds the pid that its writer saw.
    Marker(u32),
    /// An ELF file that jitperf made.
    Image,
    /// An ELF file that `perf inject --jit` made.
    PerfImage,
    /// Any other file.
    File,
}

type Opener = Box<dyn FnOnce() -> Option<Binary>>;

/// One version of a file, which all its mappings share.
pub struct MappedFile {
    pub id: ModuleId,
    /// The path by which the process knew the file.
    pub path: PathBuf,
    /// The path that the recording has, which may be that of a copy.
    pub recorded_path: PathBuf,
    pub backing: Backing,
    pub identity: FileIdentity,
    opener: Cell<Option<Opener>>,
    binary: OnceCell<Option<Rc<Binary>>>,
    /// The runtime that the file holds, once that has been looked for.
    pub(crate) runtime: OnceCell<Option<RuntimeId>>,
}

impl MappedFile {
    /// `open` is called when a sample first needs the binary.
    pub fn new(
        path: &Path,
        identity: FileIdentity,
        open: impl FnOnce() -> Option<Binary> + 'static,
    ) -> Rc<Self> {
        let original_path = CopyName::parse(path).map_or_else(|| path.to_owned(), |copy| copy.original);
        Rc::new(Self {
            id: ModuleId::fresh(),
            path: original_path,
            recorded_path: path.to_owned(),
            backing: backing_of(path),
            identity,
            opener: Cell::new(Some(Box::new(open))),
            binary: OnceCell::new(),
            runtime: OnceCell::new(),
        })
    }

    /// Opens the binary on first use. `None` if the file is no binary, or if this version of it cannot be found.
    pub fn binary(&self) -> Option<&Rc<Binary>> {
        let binary = self.binary.get_or_init(|| {
            let open = self.opener.take()?;
            let mut binary = open()?;
            binary.is_generated = self.holds_jit_code();
            Some(Rc::new(binary))
        });
        binary.as_ref()
    }

    pub fn holds_jit_code(&self) -> bool {
        matches!(self.backing, Backing::Image | Backing::PerfImage)
    }

    /// Whether this is an image whose functions an interpreter has run.
    pub fn holds_interpreted_functions(&self) -> bool {
        let name = self.path.file_name().unwrap_or_default().as_bytes();
        self.backing == Backing::Image && name.starts_with(INTERPRETED_IMAGE_PREFIX.as_bytes())
    }

    /// Where a copy of the file goes in a directory of images.
    pub fn copy_path(&self, directory: &Path) -> PathBuf {
        CopyName::new(&self.path, &self.identity).path_in(directory)
    }
}

/// The path in a record of a mapping, without the note that the kernel adds for a deleted file.
pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes)))
}

/// Whether the kernel gives this mapping to every process, as it does `[vsyscall]`.
pub(crate) fn is_provided_by_kernel(mmap: &Mmap<'_>) -> bool {
    mmap.path.starts_with(b"[v")
}

pub(crate) fn backing_of(path: &Path) -> Backing {
    const MEMORY: [&str; 5] = ["//anon", "/dev/zero", "/anon_hugepage", "/memfd:", "/SYSV"];
    let bytes = path.as_os_str().as_bytes();
    let name = path.file_name().unwrap_or_default().as_bytes();
    let is_library = |prefix: &str| name.starts_with(prefix.as_bytes()) && name.ends_with(b".so");
    let directory = path.parent().unwrap_or(path).as_os_str().as_bytes();
    if bytes.starts_with(b"[vdso") {
        Backing::Vdso
    } else if !bytes.starts_with(b"/") || MEMORY.iter().any(|prefix| bytes.starts_with(prefix.as_bytes())) {
        Backing::Memory
    } else if let Some(pid) = pid_of_dump(path) {
        Backing::Marker(pid)
    } else if is_library("jit") && directory.ends_with(IMAGE_DIRECTORY_SUFFIX.as_bytes()) {
        Backing::Image
    } else if is_library("jitted-") {
        Backing::PerfImage
    } else {
        Backing::File
    }
}
