//! Finds the file in which a stripped binary's symbols and lines are kept.

use std::env;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use jitperf_target::contents;
use lzma_rust2::XzReader;
use object::{Object, ObjectSection};

use super::Binary;
use crate::roots::{SearchRoot, directory_of, relative};
use crate::text::hex;

const DEBUG_ROOT: &str = "/usr/lib/debug";
/// In bytes, after decompression. A larger one gives no names.
const LARGEST_MINI_DEBUG_INFO: u32 = 256 << 20;

/// A file that holds the symbols and the DWARF of a stripped binary.
pub struct DebugFile {
    /// The file's path on the recorded machine.
    pub recorded_path: PathBuf,
    /// The whole file.
    pub contents: Bytes,
}

/// Where to look for the files that belong to a binary.
#[derive(Default)]
pub(super) struct DebugSearch {
    /// The binary's path on the recorded machine.
    pub(super) binary: PathBuf,
    places: Vec<SearchRoot>,
}

impl DebugSearch {
    /// The file at this path in each place that has one. Only its contents can show whether it is the right file.
    pub(super) fn read(&self, path: &Path) -> impl Iterator<Item = Bytes> {
        self.places.iter().filter_map(move |place| contents::of(&place.open(path).ok()?).ok())
    }
}

impl Binary {
    /// Notes that the binary was at `path`, and that its debug file is to be looked for in each of `places` in turn.
    #[must_use]
    pub fn with_debug_search(mut self, path: &Path, places: Vec<SearchRoot>) -> Self {
        self.debug_search = DebugSearch { binary: path.to_owned(), places };
        self
    }

    /// The binary's debug file, found by the build id, by `.gnu_debuglink`, or in debuginfod's cache.
    pub fn debug_file(&self) -> Option<&DebugFile> {
        let find = || self.by_build_id().or_else(|| self.by_link()).or_else(|| self.in_debuginfod_cache());
        self.debug.get_or_init(find).as_ref()
    }

    /// The symbol table that Fedora and its relatives leave in a stripped binary, as an ELF file. It is empty if there
    /// is none.
    pub(super) fn mini_debug_info(&self) -> &[u8] {
        let decompress = || {
            let elf = object::File::parse(&*self.contents).ok()?;
            let compressed = elf.section_by_name(".gnu_debugdata")?.data().ok()?;
            let mut bytes = Vec::new();
            let mut reader = XzReader::new_mem_limit(compressed, false, LARGEST_MINI_DEBUG_INFO >> 10);
            reader.by_ref().take(LARGEST_MINI_DEBUG_INFO.into()).read_to_end(&mut bytes).ok()?;
            Some(bytes)
        };
        self.mini_debug_info.get_or_init(|| decompress().unwrap_or_default())
    }

    /// The name that `.gnu_debuglink` gives, and the checksum of that file.
    pub fn debug_link(&self) -> Option<(&Path, u32)> {
        let (name, checksum) = object::File::parse(&*self.contents).ok()?.gnu_debuglink().ok()??;
        let name = Path::new(OsStr::from_bytes(name)).file_name()?;
        Some((Path::new(name), checksum))
    }

    fn by_build_id(&self) -> Option<DebugFile> {
        self.debug_file_at(build_id_path(self.build_id.as_ref()?, ".debug"), None)
    }

    /// The cache is this user's, on this machine. An archive keeps the file where a distribution would.
    fn in_debuginfod_cache(&self) -> Option<DebugFile> {
        let id = self.build_id.as_ref()?;
        let contents = contents::read(&debuginfod_entry(id)?.join("debuginfo")).ok()?;
        let has_same_id = object::File::parse(&*contents).ok()?.build_id().ok()? == Some(id);
        has_same_id.then(|| DebugFile { recorded_path: build_id_path(id, ".debug"), contents })
    }

    fn by_link(&self) -> Option<DebugFile> {
        let (name, checksum) = self.debug_link()?;
        let beside = directory_of(&self.debug_search.binary);
        let directories =
            [beside.to_owned(), beside.join(".debug"), Path::new(DEBUG_ROOT).join(relative(beside))];
        // A link may have the binary's own name.
        let paths = directories.map(|directory| directory.join(name));
        let mut others = paths.into_iter().filter(|path| *path != self.debug_search.binary);
        others.find_map(|path| self.debug_file_at(path, Some(checksum)))
    }

    /// The binary chooses the path, so the file must prove to belong to the binary: by its build id, or else by the checksum.
    fn debug_file_at(&self, recorded_path: PathBuf, checksum: Option<u32>) -> Option<DebugFile> {
        let belongs_to_binary = |contents: &Bytes| {
            let Ok(elf) = object::File::parse(&**contents) else { return false };
            match (elf.build_id().ok().flatten(), &self.build_id) {
                (Some(id), Some(own)) => id == own,
                _ => checksum.is_some_and(|checksum| crc32fast::hash(contents) == checksum),
            }
        };
        let contents = self.debug_search.read(&recorded_path).find(belongs_to_binary)?;
        Some(DebugFile { recorded_path, contents })
    }
}

/// Compares a build id from a recording with a file's. Old versions of perf pad a short id with zeros, and all
/// versions cut a long id to 20 bytes.
pub fn same_build_id(recorded: &[u8], actual: &[u8]) -> bool {
    let padded = |id: &[u8]| std::array::from_fn::<u8, 20, _>(|index| id.get(index).copied().unwrap_or(0));
    padded(recorded) == padded(actual)
}

/// A build id as a path below `.build-id`, such as `ab/cdef01`.
pub fn split_hex(id: &[u8]) -> String {
    let (first, rest) = id.split_at(id.len().min(1));
    format!("{}/{}", hex(first), hex(rest))
}

/// Where distributions keep a binary, or with the suffix `.debug` its debug file.
pub fn build_id_path(id: &[u8], suffix: &str) -> PathBuf {
    Path::new(DEBUG_ROOT).join(".build-id").join(split_hex(id) + suffix)
}

/// The folder in which debuginfod's clients, such as gdb, keep what they have downloaded for a build id. jitperf itself
/// downloads nothing.
pub fn debuginfod_entry(id: &[u8]) -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let old_cache = || Some(env::home_dir()?.join(".debuginfod_client_cache")).filter(|cache| cache.is_dir());
    let caches = || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = variable("DEBUGINFOD_CACHE_PATH")
        .or_else(old_cache)
        .or_else(|| Some(caches()?.join("debuginfod_client")))?;
    Some(cache.join(hex(id)))
}
