//! A file's bytes. This is the crate's only `unsafe`.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use memmap2::{Mmap, UncheckedAdvice};

/// Smaller files are copied, which is faster and spares the kernel's limit on mappings.
const MAP_FROM: u64 = 64 << 10;

/// Opens a regular file. Recordings name devices too, and opening one may block or have effects.
pub fn open_regular(path: &Path) -> io::Result<File> {
    if fs::metadata(path)?.is_file() { File::open(path) } else { Err(io::Error::other("not a regular file")) }
}

pub fn read(path: &Path) -> io::Result<Bytes> {
    of(&open_regular(path)?)
}

pub fn of(file: &File) -> io::Result<Bytes> {
    Ok(Contents::of(file)?.bytes)
}

/// For a file that someone may shorten, since reading a mapping past its file's end is fatal.
pub fn copy(file: &File) -> io::Result<Bytes> {
    copy_range(file, 0..file.metadata()?.len())
}

/// Gives fewer bytes if the file ends sooner.
pub fn copy_range(file: &File, range: Range<u64>) -> io::Result<Bytes> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    let mut filled = 0;
    while let size @ 1.. = file.read_at(&mut bytes[filled..], range.start + filled as u64)? {
        filled += size;
    }
    bytes.truncate(filled);
    Ok(bytes.into())
}

/// Bytes that can be given back to the page cache once they have been read.
pub(crate) struct Contents {
    pub(crate) bytes: Bytes,
    map: Option<Arc<Mmap>>,
}

struct Shared(Arc<Mmap>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl From<Bytes> for Contents {
    fn from(bytes: Bytes) -> Self {
        Self { bytes, map: None }
    }
}

impl Contents {
    pub(crate) fn of(file: &File) -> io::Result<Self> {
        if file.metadata()?.len() >= MAP_FROM {
            // SAFETY: the bytes are only parsed, with bounds checks, so a change under the mapping gives
            // bad input and no more. Files that may be shortened are copied, or checked before each use.
            if let Ok(map) = unsafe { Mmap::map(file) }.map(Arc::new) {
                return Ok(Self { bytes: Bytes::from_owner(Shared(Arc::clone(&map))), map: Some(map) });
            }
        }
        copy(file).map(Self::from)
    }

    /// Keeps a long recording from counting as resident memory.
    pub(crate) fn release(&self, range: Range<usize>) {
        if let Some(map) = &self.map {
            // SAFETY: the mapping is of a file and never written to, so the same bytes come back.
            let _ =
                unsafe { map.unchecked_advise_range(UncheckedAdvice::DontNeed, range.start, range.len()) };
        }
    }
}
