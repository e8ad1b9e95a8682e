//! What lies behind a mapping, as far as the recording tells.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use crate::perf_data::side_band::{BuildId, FileIdentity};

/// The directory of a converted recording's ELF files is the recording's name and this.
pub(crate) const IMAGE_DIRECTORY_SUFFIX: &str = ".jit";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Backing {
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

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct MappedFile {
    pub(crate) path: PathBuf,
    pub(crate) backing: Backing,
    /// The device's major and minor numbers, and the inode.
    pub(crate) inode: Option<(u32, u32, u64)>,
    pub(crate) build_id: Option<Vec<u8>>,
}

type Key = (Vec<u8>, Option<(u32, u32, u64)>, Option<Vec<u8>>);

#[derive(Default)]
pub(crate) struct MappedFiles {
    files: Vec<MappedFile>,
    indices: FxHashMap<Key, usize>,
    build_ids: FxHashMap<PathBuf, Vec<u8>>,
}

pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes)))
}

/// The number in a file name such as `jit-12.dump`, `jit-12-a.dump` or `perf-12.map`.
pub(crate) fn pid_in_name(path: &Path, prefix: &str, suffix: &str) -> Option<u32> {
    path.file_name()?.to_str()?.strip_prefix(prefix)?.strip_suffix(suffix)?.split('-').next()?.parse().ok()
}

fn backing_of(path: &Path) -> Backing {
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

impl MappedFiles {
    pub(crate) fn intern(&mut self, path: &[u8], identity: &FileIdentity<'_>) -> usize {
        let (inode, build_id) = match *identity {
            FileIdentity::Inode { major, minor, inode } if inode != 0 => (Some((major, minor, inode)), None),
            FileIdentity::BuildId(id) if !id.is_empty() => (None, Some(id.to_vec())),
            _ => (None, None),
        };
        let path = path_of(path);
        *self.indices.entry((path.as_os_str().as_bytes().to_vec(), inode, build_id.clone())).or_insert_with(
            || {
                self.files.push(MappedFile {
                    path: path.to_owned(),
                    backing: backing_of(path),
                    inode,
                    build_id,
                });
                self.files.len() - 1
            },
        )
    }

    pub(crate) fn learn_build_id(&mut self, entry: &BuildId<'_>) {
        self.build_ids.insert(path_of(entry.path).to_owned(), entry.id.to_vec());
    }

    pub(crate) fn finish(mut self) -> Vec<MappedFile> {
        for file in self.files.iter_mut().filter(|file| file.build_id.is_none()) {
            file.build_id = self.build_ids.get(&file.path).cloned();
        }
        self.files
    }
}
