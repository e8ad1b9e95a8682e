//! Appends through a window of the file that is mapped shared, so that a store is in the file at once.
//!
//! A store into a hole on a full disk is a SIGBUS, so the file gets its space before the window is used.

use std::fs::File;
use std::io;
use std::ops::Range;

use super::Parts;
use super::file::DumpFile;
use super::pager::Pager;
use crate::platform::sys::{self, Window};

const KIB: u64 = 1 << 10;
/// A multiple of every page size. Steps grow with the file from here, so that a small dump stays small.
const FIRST_STEP: u64 = 64 * KIB;
/// How much is made ready at a time: little enough to be still in the cache when it is written.
const STEP: u64 = 512 * KIB;
/// Waking the pager is a system call, so it gets more at a time.
const PAGER_STEP: u64 = 1024 * KIB;
/// This bounds the resident memory.
const WINDOW: u64 = 4096 * KIB;

pub(super) struct Mapped {
    window: Option<Window>,
    /// Stores up to here need no system call.
    ready: u64,
    /// The file has its space up to here.
    backed: u64,
    /// Its blocks are allocated up to here, which makes it cheaper to write them.
    allocated: u64,
    on_tmpfs: bool,
    pager: Option<Pager>,
}

impl Mapped {
    pub(super) fn new(file_size: u64, on_tmpfs: bool, background_thread: bool) -> Self {
        let pager = if background_thread { Pager::start() } else { None };
        Self { window: None, ready: 0, backed: file_size, allocated: file_size, on_tmpfs, pager }
    }

    /// Stores a group from `start` to `end`, unless [`Mapped::prepare`] has to come first.
    #[inline]
    pub(super) fn store(&mut self, start: u64, end: u64, parts: Parts<'_>) -> bool {
        end <= self.ready && self.window.as_mut().is_some_and(|window| window.commit(start, parts))
    }

    /// The file is about to be cut to this size.
    pub(super) fn forget_room(&mut self, file_size: u64) {
        (self.ready, self.backed, self.allocated) = (0, file_size, file_size);
    }

    /// Makes room for `group`, and for some more, but not past `max_size`.
    pub(super) fn prepare(
        &mut self,
        file: &mut DumpFile,
        group: Range<u64>,
        max_size: u64,
    ) -> io::Result<()> {
        let file = file.descriptor()?;
        let step = if self.pager.is_some() {
            PAGER_STEP
        } else {
            group.start.next_power_of_two().clamp(FIRST_STEP, STEP)
        };
        let ready = group.end.next_multiple_of(step).min(max_size);
        // The pager works a step ahead of the callers.
        let backed = if self.pager.is_some() { (ready + step).min(max_size) } else { ready };
        let mut fresh = self.backed..backed;
        self.back(file, fresh.clone(), max_size)?;

        let mut old = None;
        let window = match &mut self.window {
            Some(window) if window.end() >= fresh.end => window,
            outgrown => {
                fresh.start = group.start - group.start % FIRST_STEP;
                let window = Window::new(file, fresh.start..fresh.end.max(fresh.start + WINDOW))?;
                old = outgrown.take();
                outgrown.insert(window)
            }
        };
        match &self.pager {
            Some(pager) => pager.populate(window.pages(fresh), old),
            None if self.on_tmpfs => window.pages(fresh).map_present(),
            None => {}
        }
        (self.ready, self.backed) = (ready, backed);
        Ok(())
    }

    fn back(&mut self, file: &File, range: Range<u64>, max_size: u64) -> io::Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        if self.pager.is_some() {
            return sys::allocate(file, range);
        }
        if !self.on_tmpfs && range.start >= STEP && range.end > self.allocated {
            let ahead = (range.end + range.end.min(WINDOW)).min(max_size);
            let _only_for_speed = sys::allocate(file, range.start..ahead);
            self.allocated = ahead;
        }
        // A write makes pages for less than half of what faults take.
        sys::write_zeros(file, range)
    }
}
