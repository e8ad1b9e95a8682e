//! Finds a process's doorbells, and opens them for writing. A doorbell is the shared page of one dormant agent.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use jitdump_format::doorbell::{NAME, SIZE};
use jitperf_target::procfs::{self, MMPermissions, MMapPath, MemoryMap};
use jitperf_target::{Inode, Target, memory};

/// A doorbell's mapping in the process.
#[derive(PartialEq)]
pub(crate) struct Doorbell {
    address: u64,
    pub(crate) inode: Inode,
}

/// An open doorbell.
#[derive(Debug)]
pub(crate) struct DoorbellPage {
    /// The agent's memfd, or else the process's memory.
    file: File,
    /// Where the page starts, if the file is the process's memory.
    address: Option<u64>,
}

/// The name that `/proc` shows for a doorbell's memfd.
fn shown_name() -> PathBuf {
    format!("/memfd:{NAME} (deleted)").into()
}

pub(crate) fn find(pid: u32) -> io::Result<Vec<Doorbell>> {
    let name = MMapPath::Path(shown_name());
    let access = MMPermissions::READ | MMPermissions::WRITE | MMPermissions::SHARED;
    let is_doorbell = |map: &MemoryMap| map.pathname == name && map.perms == access;
    let doorbell = |map: MemoryMap| Doorbell { address: map.address.0, inode: Inode::of_mapping(&map) };
    Ok(procfs::mappings(pid)?.into_iter().filter(is_doorbell).map(doorbell).collect())
}

impl Doorbell {
    /// Opens the page through the agent's descriptor, which anyone may do who may sample the process. Falls back on
    /// the process's memory, which takes the right to debug the process. Yama restricts that right.
    pub(crate) fn open(&self, target: &Target) -> io::Result<DoorbellPage> {
        let has_doorbell_size =
            |file: &File| file.metadata().is_ok_and(|metadata| metadata.len() == SIZE as u64);
        if let Some(file) = target.open_shared_memory(&shown_name(), self.inode).filter(has_doorbell_size) {
            return Ok(DoorbellPage { file, address: None });
        }
        let memory = memory::open_for_writing(target.pid).map_err(|cause| {
            let remedy = "waking it then takes the right to debug it: run as root, or set kernel.yama.ptrace_scope to 0";
            io::Error::new(cause.kind(), format!("the process has closed its agent's descriptor ({cause}); {remedy}"))
        })?;
        // The process may have executed another program, even a privileged one, since its mappings were read.
        if !find(target.pid)?.contains(self) {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(DoorbellPage { file: memory, address: Some(self.address) })
    }
}

impl DoorbellPage {
    pub(crate) fn read<const N: usize>(&self, offset: usize) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.file.read_exact_at(&mut bytes, self.position(offset))?;
        Ok(bytes)
    }

    pub(crate) fn write(&self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, self.position(offset))
    }

    /// Where an offset in the page lies in the file.
    fn position(&self, offset: usize) -> u64 {
        self.address.unwrap_or(0) + offset as u64
    }

    /// The memfd, unless the page is reached through the process's memory. Only the memfd can be locked.
    pub(crate) fn memfd(&self) -> Option<&File> {
        if self.address.is_none() { Some(&self.file) } else { None }
    }
}
