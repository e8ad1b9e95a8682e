//! Whether a file is the one that was mapped. Another version of it would give wrong names and stacks.
//!
//! The build id decides, if the recording has one. Otherwise the inode does. Where the inodes cannot be compared either,
//! each finder decides by where it has found the file.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use jitperf_code::{Binary, same_build_id};
use jitperf_perf_data::FileIdentity;
use jitperf_target::Inode;

pub(crate) fn has_build_id(binary: &Binary, recorded: &[u8]) -> bool {
    binary.build_id.as_ref().is_some_and(|actual| same_build_id(recorded, actual))
}

pub(crate) fn inode_of(identity: &FileIdentity) -> Option<Inode> {
    let &FileIdentity::Inode { major, minor, inode } = identity else { return None };
    Some(Inode::new(major, minor, inode))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum InodeMatch {
    Same,
    Different,
    /// The recording has no inode, or the file is on another device. That proves nothing, since overlay file systems
    /// report other numbers to `stat` than to perf.
    Incomparable,
}

impl InodeMatch {
    pub(crate) fn of(recorded: &FileIdentity, file: &Metadata) -> Self {
        match inode_of(recorded) {
            Some(inode) if inode.device != file.dev() => Self::Incomparable,
            Some(inode) if inode.number == file.ino() => Self::Same,
            Some(_) => Self::Different,
            None => Self::Incomparable,
        }
    }
}
