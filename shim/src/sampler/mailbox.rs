//! The memory in which the recorder receives the messages of timers and walkers. No descriptor for it stays open.
#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::fs::{self, File};
use std::mem::ManuallyDrop;
use std::slice;

use jitperf_sampler::{Lanes, READY_OFFSET, REFUSAL_OFFSET};
use memmap2::MmapOptions;

/// The recorder's file in memory, opened through `/proc`.
pub(crate) struct Mailbox(File);

impl Mailbox {
    /// `address` is what [`mailbox_address`](super::mailbox_address) has returned.
    pub(crate) fn open(address: &OsStr) -> Option<Self> {
        let (name, path) = address.to_str()?.split_once(' ')?;
        // The path has the recorder's pid. A daemon outlives the recorder, and another process may have that pid by now.
        let is_the_recorders = fs::read_link(path).ok()?.to_string_lossy().starts_with(name);
        if !is_the_recorders {
            return None;
        }
        File::options().read(true).write(true).open(path).ok().map(Self)
    }

    /// Maps the mailbox for the rest of the process's life.
    pub(super) fn lanes(&self) -> Option<Lanes<'static>> {
        let map = ManuallyDrop::new(MmapOptions::new().map_raw(&self.0).ok()?);
        // SAFETY: the mapping is aligned and stays for good, its file cannot shrink, and all use it as atomics.
        Some(Lanes::new(unsafe { slice::from_raw_parts(map.as_ptr().cast(), map.len() / 8) }))
    }

    /// Tells the recorder that this process handles the signal.
    pub(super) fn announce_readiness(&self) -> Option<()> {
        self.announce(READY_OFFSET)
    }

    /// Tells the recorder that this process has an interpreter whose frames cannot be read.
    pub(super) fn announce_refusal(&self) -> Option<()> {
        self.announce(REFUSAL_OFFSET)
    }

    /// The kernel reports each executable mapping to the recorder, with its offset.
    fn announce(&self, offset: u64) -> Option<()> {
        // SAFETY: the mapping is never read.
        unsafe { MmapOptions::new().offset(offset).len(1).map_exec(&self.0) }.ok().map(drop)
    }
}
