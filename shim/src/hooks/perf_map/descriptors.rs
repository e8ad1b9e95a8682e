//! Which descriptors are the map.
//!
//! There are too many ways to close a descriptor to hook them all. So its number only marks a suspect, and
//! the file's identity decides.

use std::process;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use jitperf_guest::Shared;

use crate::sys;

const NONE: i32 = -1;
static SUSPECTS: [AtomicI32; 8] = [const { AtomicI32::new(NONE) }; 8];
/// Most processes never have a map, and need not look through the suspects.
static HAS_WATCHED: AtomicBool = AtomicBool::new(false);
static MAP: Shared<Map> = Shared::new();

#[derive(Default)]
struct Map {
    identity: Option<(u64, u64)>,
    opener: u32,
}

impl Map {
    fn is_open_as(&self, fd: i32) -> bool {
        sys::file_identity(fd).is_some_and(|identity| Some(identity) == self.identity)
    }
}

/// Whether there was room to watch it.
pub(super) fn watch(fd: i32) -> bool {
    HAS_WATCHED.store(true, Relaxed);
    MAP.with(|map| {
        *map = Map { identity: sys::file_identity(fd), opener: process::id() };
        let is_free = |slot: &&AtomicI32| slot.load(Relaxed) == NONE || !map.is_open_as(slot.load(Relaxed));
        suspect(fd).or_else(|| SUSPECTS.iter().find(is_free)).map(|slot| slot.store(fd, Relaxed)).is_some()
    })
}

/// All that a write to another file pays.
#[inline]
pub(super) fn may_be_map(fd: i32) -> bool {
    HAS_WATCHED.load(Relaxed) && suspect(fd).is_some() && fd != NONE
}

pub(super) fn is_map(fd: i32) -> bool {
    MAP.with(|map| {
        let is_map = map.is_open_as(fd);
        // A child of `vfork` has descriptors of its own, but shares the list with its parent.
        if let Some(slot) = suspect(fd).filter(|_| !is_map && map.opener == process::id()) {
            slot.store(NONE, Relaxed);
        }
        is_map
    })
}

#[inline]
fn suspect(fd: i32) -> Option<&'static AtomicI32> {
    SUSPECTS.iter().find(|slot| slot.load(Relaxed) == fd)
}
