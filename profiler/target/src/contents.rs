//! The bytes of a file that may be of any type and size, and may shrink while it is read.

use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use memmap2::Mmap;
use rustix::fs::{SeekFrom, seek};

use crate::sys;
pub use crate::sys::Pinned;

/// Smaller files are copied, which is faster and spares the kernel's limit on mappings.
const MIN_MAPPED_SIZE: u64 = 64 << 10;
/// The limit for a program, a library, a debug file or a dump. A sparse file can claim any size.
const MAX_FILE_SIZE: u64 = 16 << 30;

pub(crate) fn require_regular(metadata: &Metadata) -> io::Result<()> {
    if metadata.is_file() { Ok(()) } else { Err(io::Error::other("not a regular file")) }
}

/// Refuses a file with large holes. Holes cost nothing to make, but reading them costs time and memory.
pub(crate) fn require_dense(file: &File) -> io::Result<()> {
    const MAX_HOLE_BYTES: u64 = 256 << 20;
    let metadata = file.metadata()?;
    let holes = metadata.len().saturating_sub(metadata.blocks().saturating_mul(512));
    // A file system that compresses also has fewer blocks than bytes.
    if holes > MAX_HOLE_BYTES && seek(file, SeekFrom::Hole(0)).is_ok_and(|first| first < metadata.len()) {
        let text =
            format!("it has {} MiB of holes, and the limit is {} MiB", holes >> 20, MAX_HOLE_BYTES >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, text));
    }
    // The search for a hole has moved the file's position.
    seek(file, SeekFrom::Start(0))?;
    Ok(())
}

/// The file's size, if that is at most `limit`.
pub fn size_within(file: &File, limit: u64) -> io::Result<u64> {
    let size = file.metadata()?.len();
    if size > limit {
        let text = format!("it has {} MiB, and the limit is {} MiB", size >> 20, limit >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, text));
    }
    Ok(size)
}

/// Opens a regular file of this machine. Opening a FIFO would wait, and opening a device may have effects.
pub fn open_regular(path: &Path) -> io::Result<File> {
    require_regular(&fs::metadata(path)?)?;
    // The file may have been replaced since that check, so it is checked again.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    require_regular(&file.metadata()?)?;
    Ok(file)
}

/// The bytes of the regular file at `path`, as [`of`] gives them.
pub fn read(path: &Path) -> io::Result<Bytes> {
    of(&open_regular(path)?)
}

/// The bytes of a file, up to a size limit. They are mapped, unless the file is small.
pub fn of(file: &File) -> io::Result<Bytes> {
    size_within(file, MAX_FILE_SIZE)?;
    Ok(Contents::of(file)?.bytes)
}

/// Copies a whole file. Use this for a file that may be overwritten while its bytes are in use.
pub fn copy(file: &File, limit: u64) -> io::Result<Bytes> {
    copy_range(file, 0..size_within(file, limit)?)
}

/// Copies a part of a file, or fewer bytes if the file ends sooner. The caller must bound the range.
pub fn copy_range(file: &File, range: Range<u64>) -> io::Result<Bytes> {
    let size = usize::try_from(range.end - range.start).map_err(|_| io::ErrorKind::OutOfMemory)?;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size)?;
    let mut filled = 0;
    while filled < size {
        // The buffer grows in steps, so that memory is touched only about as far as the file goes.
        bytes.resize(size.min(MIN_MAPPED_SIZE as usize + 2 * filled), 0);
        match file.read_at(&mut bytes[filled..], range.start + filled as u64)? {
            0 => break,
            read => filled += read,
        }
    }
    bytes.truncate(filled);
    Ok(bytes.into())
}

/// Bytes that can be given back to the page cache once they have been read. They may be of any size.
pub struct Contents {
    /// The whole file.
    pub bytes: Bytes,
    map: Option<Arc<Mmap>>,
}

/// Lets `Bytes` own a mapping that `Contents` also holds.
struct SharedMap(Arc<Mmap>);

impl AsRef<[u8]> for SharedMap {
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
    /// Maps the file. A small file, or a file that cannot be mapped, is copied.
    pub fn of(file: &File) -> io::Result<Self> {
        if file.metadata()?.len() >= MIN_MAPPED_SIZE
            && let Ok(map) = sys::map(file).map(Arc::new)
        {
            return Ok(Self { bytes: Bytes::from_owner(SharedMap(Arc::clone(&map))), map: Some(map) });
        }
        copy(file, MAX_FILE_SIZE).map(Self::from)
    }

    /// Gives the pages of `range` back, which keeps a long recording from counting as resident memory.
    pub fn release(&self, range: Range<usize>) {
        if let Some(map) = &self.map {
            sys::release(map, range);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use rustix::fs::{CWD, FileType, Mode, mknodat};

    use super::*;

    #[test]
    fn a_file_that_shrinks_under_its_mapping_reads_as_zeros() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&[7; 1 << 20]).unwrap();
        let bytes = of(&file).unwrap();
        file.set_len(0).unwrap();
        assert!(bytes.len() == 1 << 20 && bytes.iter().all(|&byte| byte == 0));
    }

    #[test]
    fn a_fifo_and_a_huge_file_are_refused_at_once() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("fifo");
        mknodat(CWD, &path, FileType::Fifo, Mode::RWXU, 0).unwrap();
        assert_eq!(read(&path).unwrap_err().to_string(), "not a regular file");
        let file = tempfile::tempfile().unwrap();
        file.set_len(1 << 40).unwrap();
        assert_eq!(of(&file).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
    }
}
