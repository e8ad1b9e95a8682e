//! Finds the file in which a stripped binary's symbols and lines are kept.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use jitperf_perf_data::contents;
use object::Object;

use super::Binary;
use crate::roots::{directory_of, relative};
use crate::text::hex;

const DEBUG_ROOT: &str = "/usr/lib/debug";

pub struct DebugFile {
    pub path: PathBuf,
    /// Where a reader of the recorded machine's files would look for it.
    pub recorded_path: PathBuf,
    pub contents: Bytes,
}

#[derive(Default)]
pub(super) struct DebugSearch {
    binary: PathBuf,
    roots: Vec<PathBuf>,
}

impl Binary {
    /// Lets the debug file be looked for as that of `path`, under each of `roots` in turn.
    #[must_use]
    pub fn with_debug_search(mut self, path: &Path, roots: Vec<PathBuf>) -> Self {
        self.debug_search = DebugSearch { binary: path.to_owned(), roots };
        self
    }

    pub fn debug_file(&self) -> Option<&DebugFile> {
        self.debug.get_or_init(|| self.by_build_id().or_else(|| self.by_link())).as_ref()
    }

    /// The name that `.gnu_debuglink` gives, and the checksum of that file.
    pub fn debug_link(&self) -> Option<(&Path, u32)> {
        let (name, checksum) = object::File::parse(&*self.contents).ok()?.gnu_debuglink().ok()??;
        Some((Path::new(Path::new(OsStr::from_bytes(name)).file_name()?), checksum))
    }

    fn by_build_id(&self) -> Option<DebugFile> {
        self.candidates(build_id_path(self.build_id.as_ref()?, ".debug")).next()
    }

    fn by_link(&self) -> Option<DebugFile> {
        let ((name, checksum), beside) = (self.debug_link()?, directory_of(&self.debug_search.binary));
        let directories =
            [beside.to_owned(), beside.join(".debug"), Path::new(DEBUG_ROOT).join(relative(beside))];
        let is_its_own = |file: &DebugFile| {
            let id = object::File::parse(&*file.contents).ok().and_then(|elf| elf.build_id().ok()?);
            match (id, &self.build_id) {
                // A link may have the binary's own name.
                _ if file.recorded_path == self.debug_search.binary => false,
                (Some(id), Some(own)) => id == own,
                _ => crc32fast::hash(&file.contents) == checksum,
            }
        };
        directories.into_iter().flat_map(|directory| self.candidates(directory.join(name))).find(is_its_own)
    }

    fn candidates(&self, recorded_path: PathBuf) -> impl Iterator<Item = DebugFile> {
        self.debug_search.roots.iter().filter_map(move |root| {
            let path = root.join(relative(&recorded_path));
            Some(DebugFile {
                contents: contents::read(&path).ok()?,
                path,
                recorded_path: recorded_path.clone(),
            })
        })
    }
}

/// Old perfs pad short ids with zeros, and all cut long ones to 20 bytes.
pub fn same_build_id(recorded: &[u8], actual: &[u8]) -> bool {
    let padded = |id: &[u8]| std::array::from_fn::<u8, 20, _>(|index| id.get(index).copied().unwrap_or(0));
    padded(recorded) == padded(actual)
}

/// A build id as a folder and a name in it.
pub fn split_hex(id: &[u8]) -> String {
    let (first, rest) = id.split_at(id.len().min(1));
    format!("{}/{}", hex(first), hex(rest))
}

/// Where distributions keep a binary, or with the suffix `.debug` its debug file.
pub fn build_id_path(id: &[u8], suffix: &str) -> PathBuf {
    Path::new(DEBUG_ROOT).join(".build-id").join(split_hex(id) + suffix)
}
