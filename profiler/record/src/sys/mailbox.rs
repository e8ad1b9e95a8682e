use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use jitperf_sampler::Lanes;
use memmap2::{MmapMut, MmapRaw};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};

/// The memory in which timers and walkers leave their messages. It has no file, so nothing is left to remove.
pub(crate) struct Mailbox {
    file: File,
    map: MmapRaw,
    /// The path that the kernel reports for a mapping of the mailbox.
    pub(crate) name: String,
}

impl Mailbox {
    /// A lane takes the messages of one thread at a time.
    pub(crate) fn new(lanes: usize) -> io::Result<Self> {
        let name = format!("jitperf-frames-{}", crate::clock::now());
        let file = File::from(memfd_create(&name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
        let map = match file.set_len(Lanes::size(lanes) as u64) {
            Ok(()) => MmapRaw::map_raw(&file)?,
            // A limit on the size of files holds here too. Other processes then find no lanes, and we keep our own.
            Err(_) => MmapRaw::from(MmapMut::map_anon(Lanes::size(lanes))?),
        };
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW)?;
        Ok(Self { map, file, name: format!("/memfd:{name}") })
    }

    /// The value of the variable by which a process finds the mailbox.
    pub(crate) fn address(&self) -> String {
        format!("{} /proc/{}/fd/{}", self.name, std::process::id(), self.file.as_raw_fd())
    }

    pub(crate) fn lanes(&self) -> Lanes<'_> {
        // SAFETY: the mapping is aligned, its file cannot shrink, and all use it as atomics.
        Lanes::new(unsafe { std::slice::from_raw_parts(self.map.as_ptr().cast(), self.map.len() / 8) })
    }
}
