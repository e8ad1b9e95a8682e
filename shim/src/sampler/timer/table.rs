//! The ids of all timers of the process, so that one thread can delete them all. Nothing here takes a lock.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crate::sys::Zeroed;

/// Further threads get no timer.
const MOST_TIMERS: usize = 8192;

/// A slot holds a timer's id plus 1, or else 0.
static SLOTS: Zeroed<MOST_TIMERS> = Zeroed::new();
/// No slot from this index on has ever been used.
static USED: AtomicUsize = AtomicUsize::new(0);

/// A timer's place in the table.
#[derive(Clone, Copy)]
pub(super) struct Entry(&'static AtomicU64);

impl Entry {
    /// Deletes the timer, unless [`delete_all`] has.
    pub(super) fn delete(self) {
        if let Some(id) = self.0.swap(0, Relaxed).checked_sub(1) {
            delete_timer(id as c_int);
        }
    }
}

/// Adds a timer. If the table is full, the timer is deleted instead.
pub(super) fn add(id: c_int) -> Option<Entry> {
    for (index, slot) in SLOTS.get().into_iter().flatten().enumerate() {
        if slot.load(Relaxed) == 0 && slot.compare_exchange(0, id as u64 + 1, Relaxed, Relaxed).is_ok() {
            USED.fetch_max(index + 1, Relaxed);
            return Some(Entry(slot));
        }
    }
    delete_timer(id);
    None
}

pub(super) fn delete_all() {
    for slot in used_slots() {
        Entry(slot).delete();
    }
}

/// Empties the table in the child of a fork, which has none of its parent's timers.
pub(super) fn forget_all() {
    for slot in used_slots() {
        slot.store(0, Relaxed);
    }
}

fn used_slots() -> impl Iterator<Item = &'static AtomicU64> {
    SLOTS.get().into_iter().flatten().take(USED.load(Relaxed))
}

fn delete_timer(id: c_int) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_timer_delete, id) };
}
