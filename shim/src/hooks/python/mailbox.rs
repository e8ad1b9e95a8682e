//! The memory that the recorder has made for its Python processes. No descriptor for it stays open.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::{mem, slice};

use jitperf_sampler::Lanes;
use memmap2::MmapOptions;

pub(super) struct Mailbox(File);

impl Mailbox {
    pub(super) fn open(setting: &str) -> Option<Self> {
        let (name, path) = setting.split_once(' ')?;
        // A daemon outlives the recorder, whose pid may be another's by now.
        fs::read_link(path).ok().filter(|target| target.to_string_lossy().starts_with(name))?;
        File::options().read(true).write(true).open(path).ok().map(Self)
    }

    pub(super) fn lanes(&self) -> Option<Lanes<'static>> {
        let map = mem::ManuallyDrop::new(MmapOptions::new().map_raw(&self.0).ok()?);
        // SAFETY: the mapping is aligned and stays for good, its file cannot shrink, and all use it as atomics.
        Some(Lanes::new(unsafe { slice::from_raw_parts(map.as_ptr().cast(), map.len() / 8) }))
    }

    pub(super) fn announce(&self, offset: u64) -> Option<()> {
        // SAFETY: the mapping is never read.
        unsafe { MmapOptions::new().offset(offset).len(1).map_exec(&self.0) }.ok().map(drop)
    }
}
