//! A file's bytes. This is the crate's only `unsafe`.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Deref;
use std::path::Path;

use memmap2::Mmap;

/// Smaller files are copied, which is faster and spares the kernel's limit on mappings.
const MAP_FROM: u64 = 64 << 10;

pub(crate) enum Contents {
    Mapped(Mmap),
    Copied(Vec<u8>),
}

impl Contents {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        // Recordings name devices too, and opening one may block or have effects.
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        Self::of(&File::open(path)?)
    }

    /// The contents of a file whose position is at its start.
    pub(crate) fn of(mut file: &File) -> io::Result<Self> {
        if file.metadata()?.len() >= MAP_FROM {
            // SAFETY: the bytes are only parsed, with bounds checks, so a change under the mapping gives
            // bad input and no more. Dumps that their process may still shorten are copied, not mapped.
            if let Ok(map) = unsafe { Mmap::map(file) } {
                return Ok(Self::Mapped(map));
            }
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(Self::Copied(bytes))
    }
}

impl Deref for Contents {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Copied(bytes) => bytes,
        }
    }
}
