//! What lies behind a mapping.

use std::cell::{Cell, OnceCell};
use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use jitperf_code::roots::relative;
use jitperf_code::text::hex;
use jitperf_code::{Binary, ModuleId};
use jitperf_perf_data::FileIdentity;
use jitperf_target::Inode;

use crate::RuntimeId;

/// The directory of a converted recording's ELF files is the recording's name and this.
pub const IMAGE_DIRECTORY_SUFFIX: &str = ".jit";
/// In that directory, the folder for copies of binaries that are not, or no longer, at their paths.
pub const COPIES: &str = "copies";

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
    File,
}

type Opener = Box<dyn FnOnce() -> Option<Binary>>;

/// One version of a file, which all its mappings share.
pub struct MappedFile {
    pub id: ModuleId,
    /// As the process knew it.
    pub path: PathBuf,
    /// As the recording has it, which may be the path of a copy.
    pub recorded_path: PathBuf,
    pub backing: Backing,
    pub identity: FileIdentity,
    opener: Cell<Option<Opener>>,
    binary: OnceCell<Option<Rc<Binary>>>,
    /// The runtime that it holds, once that has been looked for.
    pub(crate) runtime: OnceCell<Option<RuntimeId>>,
}

impl MappedFile {
    /// `open` is called when a sample first needs the binary.
    pub(crate) fn new(
        path: &Path,
        identity: FileIdentity,
        open: impl FnOnce() -> Option<Binary> + 'static,
    ) -> Rc<Self> {
        let (backing, opener) = (backing_of(path), Cell::new(Some(Box::new(open) as Opener)));
        let recorded_path = path.to_owned();
        let path = split_copy_path(path).map_or_else(|| path.to_owned(), |(_, original)| original);
        Rc::new(Self {
            id: ModuleId::fresh(),
            path,
            recorded_path,
            backing,
            identity,
            opener,
            binary: OnceCell::new(),
            runtime: OnceCell::new(),
        })
    }

    pub fn binary(&self) -> Option<&Rc<Binary>> {
        let open = || {
            let mut binary = self.opener.take()?()?;
            binary.is_generated = self.holds_jit_code();
            Some(Rc::new(binary))
        };
        self.binary.get_or_init(open).as_ref()
    }

    pub fn holds_jit_code(&self) -> bool {
        matches!(self.backing, Backing::Image | Backing::PerfImage)
    }

    /// Where a copy of it goes in a directory of images.
    pub fn copy_path(&self, directory: &Path) -> PathBuf {
        directory.join(COPIES).join(hex(&copy_key(&self.identity))).join(relative(&self.path))
    }
}

pub(crate) fn inode_of(identity: &FileIdentity) -> Option<Inode> {
    let &FileIdentity::Inode { major, minor, inode } = identity else { return None };
    Some(Inode::new(major, minor, inode))
}

/// Whether a file is the inode that a mapping names. Overlay file systems report other numbers to `stat` than to
/// perf, so on another device there is no telling.
pub(crate) fn is_inode(identity: &FileIdentity, metadata: &Metadata) -> Option<bool> {
    let inode = inode_of(identity)?;
    (inode.device == metadata.dev()).then(|| metadata.ino() == inode.number)
}

/// What a copy of a file is known by: the build id, or failing that the device and the inode.
pub fn copy_key(identity: &FileIdentity) -> Vec<u8> {
    match identity {
        FileIdentity::BuildId(id) => id.clone(),
        FileIdentity::Inode { major, minor, inode } => {
            [&major.to_be_bytes()[..], &minor.to_be_bytes(), &inode.to_be_bytes()].concat()
        }
        FileIdentity::Unknown => vec![0],
    }
}

/// A path from the directory of images on, which is how to find the file beside a recording that has moved.
pub fn within_images(path: &Path) -> Option<PathBuf> {
    let parts: Vec<_> = path.iter().collect();
    let at = parts.iter().rposition(|part| part.as_bytes().ends_with(IMAGE_DIRECTORY_SUFFIX.as_bytes()))?;
    Some(parts[at..].iter().collect())
}

/// The key in a path from [`MappedFile::copy_path`], in hexadecimal, and the original path.
pub(crate) fn split_copy_path(path: &Path) -> Option<(String, PathBuf)> {
    let inside = within_images(path)?;
    let mut parts = inside.iter().skip(1);
    let key = parts.next().filter(|&folder| folder == COPIES).and(parts.next())?.to_str()?.to_owned();
    Some((key, [OsStr::new("/")].into_iter().chain(parts).collect()))
}

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes)))
}

/// The number in a file name such as `jit-12.dump`, `jit-12-a.dump` or `perf-12.map`.
pub fn pid_in_name(path: &Path, prefix: &str, suffix: &str) -> Option<u32> {
    path.file_name()?.to_str()?.strip_prefix(prefix)?.strip_suffix(suffix)?.split('-').next()?.parse().ok()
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
    } else if let Some(pid) = pid_in_name(path, "jit-", ".dump") {
        Backing::Marker(pid)
    } else if is_library("jit") && directory.ends_with(IMAGE_DIRECTORY_SUFFIX.as_bytes()) {
        Backing::Image
    } else if is_library("jitted-") {
        Backing::PerfImage
    } else {
        Backing::File
    }
}

pub fn perf_map_path(pid: u32) -> PathBuf {
    format!("/tmp/perf-{pid}.map").into()
}

/// Whether a file was last written before `time`, in nanoseconds since 1970.
pub(crate) fn is_older(metadata: &Metadata, time: u64) -> bool {
    /// A file's times come from a clock that moves in ticks.
    const TICK: i128 = 20_000_000;
    i128::from(metadata.mtime()) * 1_000_000_000 + i128::from(metadata.mtime_nsec()) + TICK < time.into()
}

pub(crate) fn unmarked_dump_path(pid: u32) -> PathBuf {
    format!("/tmp/jit-{pid}.dump").into()
}
