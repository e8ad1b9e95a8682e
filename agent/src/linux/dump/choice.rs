//! Decides between the mapping and plain writes.

use std::iter;

use crate::Backend;
use crate::platform::procfs;

/// On these, space that is allocated stays so. Where blocks are copied on write or lie on another machine, a
/// store into a mapping can still find no room, and that is a SIGBUS.
const SAFE_FILE_SYSTEMS: [u32; 4] = [EXT4, XFS, TMPFS, OVERLAY];
const EXT4: u32 = 0xef53;
const XFS: u32 = 0x5846_5342;
pub(super) const TMPFS: u32 = 0x0102_1994;
const OVERLAY: u32 = 0x794c_7630;

pub(super) fn suits_mapping(backend: Backend, file_system: u32) -> bool {
    match backend {
        Backend::Mmap => true,
        Backend::Writev => false,
        Backend::Auto => SAFE_FILE_SYSTEMS.contains(&file_system) && !runs_under_samply(),
    }
}

/// `samply record` reads a dump while it grows, and never looks again at zeros that it has seen.
fn runs_under_samply() -> bool {
    const GENERATIONS: usize = 8;
    let parent = procfs::status(std::os::unix::process::parent_id());
    iter::successors(parent, |process| procfs::status(process.parent))
        .take(GENERATIONS)
        .any(|process| process.name == "samply")
}
