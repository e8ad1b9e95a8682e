//! Tells which descriptors are the perf map.
//!
//! There are too many ways to close a descriptor to hook them all. So a descriptor's number only makes it a candidate,
//! and the file's identity decides.

use std::process;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use jitperf_guest::Shared;

use crate::sys::{self, DeviceAndInode};

/// The descriptors that were the map when they were opened.
static CANDIDATES: [AtomicI32; 8] = [const { AtomicI32::new(EMPTY) }; 8];
const EMPTY: i32 = -1;
/// Most processes never have a map, and need not look through the candidates.
static HAS_WATCHED: AtomicBool = AtomicBool::new(false);
static MAP: Shared<MapFile> = Shared::new();

#[derive(Default)]
struct MapFile {
    identity: Option<DeviceAndInode>,
    /// The process that opened the file.
    opener: u32,
}

impl MapFile {
    fn is_open_as(&self, fd: i32) -> bool {
        sys::file_identity(fd).is_some_and(|identity| Some(identity) == self.identity)
    }
}

/// Notes that `fd` is the map. Returns false if there is no room for another candidate.
pub(super) fn watch(fd: i32) -> bool {
    HAS_WATCHED.store(true, Relaxed);
    MAP.with(|map| {
        *map = MapFile { identity: sys::file_identity(fd), opener: process::id() };
        let is_free = |slot: &&AtomicI32| slot.load(Relaxed) == EMPTY || !map.is_open_as(slot.load(Relaxed));
        let Some(slot) = slot_of(fd).or_else(|| CANDIDATES.iter().find(is_free)) else { return false };
        slot.store(fd, Relaxed);
        true
    })
}

/// Whether `fd` is a candidate. This check is all that a write to another file pays.
#[inline]
pub(super) fn may_be_map(fd: i32) -> bool {
    HAS_WATCHED.load(Relaxed) && slot_of(fd).is_some() && fd != EMPTY
}

/// Asks the kernel whether `fd` is still the map. If it is not, it stops being a candidate.
pub(super) fn is_map(fd: i32) -> bool {
    MAP.with(|map| {
        if map.is_open_as(fd) {
            return true;
        }
        // A child of `vfork` has descriptors of its own, but shares the candidates with its parent.
        if let Some(slot) = slot_of(fd)
            && map.opener == process::id()
        {
            slot.store(EMPTY, Relaxed);
        }
        false
    })
}

#[inline]
fn slot_of(fd: i32) -> Option<&'static AtomicI32> {
    CANDIDATES.iter().find(|slot| slot.load(Relaxed) == fd)
}
