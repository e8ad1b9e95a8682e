//! Appends through a window of the file that is mapped shared, so that a store is in the file at once.

use std::io;
use std::ops::Range;

use super::Parts;
use super::file::DumpFile;
use super::pager::Pager;
use crate::sys::{self, Window};

const KIB: u64 = 1 << 10;
/// A multiple of every page size. Steps grow with the file from here, so that a small dump stays small.
const FIRST_STEP: u64 = 64 * KIB;
/// How much is made ready at a time: little enough to be still in the cache when it is written.
const STEP: u64 = 256 * KIB;
/// Waking the pager is a system call, so it gets more at a time.
const PAGER_STEP: u64 = 2048 * KIB;
/// This bounds the resident memory.
const WINDOW: u64 = 8192 * KIB;

pub(super) struct Mapped {
    window: Option<Window>,
    /// Stores up to here need no system call.
    ready: u64,
    /// The file's size. A store into a hole on a full disk would be a SIGBUS.
    allocated: u64,
    populated: u64,
    pager: Option<Pager>,
}

impl Mapped {
    pub(super) fn new(background_thread: bool) -> Self {
        let pager = if background_thread { Pager::start() } else { None };
        Self { window: None, ready: 0, allocated: 0, populated: 0, pager }
    }

    /// Stores a group from `start` to `end`, unless [`Mapped::prepare`] has to come first.
    #[inline]
    pub(super) fn store(&mut self, start: u64, end: u64, parts: Parts<'_>) -> bool {
        end <= self.ready && self.window.as_mut().is_some_and(|window| window.commit(start, parts))
    }

    /// Makes room for `group`, and for some more, but not past `max_size`.
    pub(super) fn prepare(
        &mut self,
        file: &mut DumpFile,
        group: Range<u64>,
        max_size: u64,
    ) -> io::Result<()> {
        let step = match self.pager {
            Some(_) => PAGER_STEP,
            None => group.start.next_power_of_two().clamp(FIRST_STEP, STEP),
        };
        let ready = group.end.next_multiple_of(step).min(max_size);
        // The pager works a step ahead of the callers.
        let ahead = if self.pager.is_some() { (ready + step).min(max_size) } else { ready };
        let file = file.descriptor()?;

        if ahead > self.allocated {
            sys::allocate(file, self.allocated..ahead)?;
            self.allocated = ahead;
        }
        let window = match &mut self.window {
            Some(window) if window.end() >= ahead => window,
            outgrown => {
                let start = group.start - group.start % FIRST_STEP;
                let window = Window::new(file, start..ahead.max(start + WINDOW))?;
                if let (Some(old), Some(pager)) = (outgrown.take(), &self.pager) {
                    pager.release(old);
                }
                self.populated = start;
                outgrown.insert(window)
            }
        };
        let pages = window.pages(self.populated..ahead);
        match &self.pager {
            Some(pager) => pager.populate(pages),
            None => pages.populate()?,
        }
        (self.ready, self.populated) = (ready, ahead);
        Ok(())
    }
}
