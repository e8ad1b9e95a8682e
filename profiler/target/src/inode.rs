//! The identity of a file.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use crate::procfs::MemoryMap;

/// A file, as the kernel names it in a mapping.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Inode {
    /// The device that holds the file system.
    pub device: u64,
    /// The file's number in that file system.
    pub number: u64,
}

impl Inode {
    /// The inode `number` on the device with these major and minor numbers.
    pub fn new(major: u32, minor: u32, number: u64) -> Self {
        Self { device: rustix::fs::makedev(major, minor), number }
    }

    /// The file of a mapping that [`procfs::mappings`](crate::procfs::mappings) lists.
    pub fn of_mapping(map: &MemoryMap) -> Self {
        let (major, minor) = map.dev;
        Self::new(major.cast_unsigned(), minor.cast_unsigned(), map.inode)
    }

    pub(crate) fn of(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), number: metadata.ino() }
    }
}
