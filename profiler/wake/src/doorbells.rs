//! Finds a process's doorbells, and a way to write to each.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use jitdump_format::doorbell::{NAME, SIZE};
use jitperf_target::procfs::{self, MMPermissions, MMapPath, MemoryMap};
use jitperf_target::{Inode, Target, memory};

/// The page of one agent, as the process has mapped it.
#[derive(PartialEq)]
pub(crate) struct Doorbell {
    address: u64,
    pub(crate) inode: Inode,
}

/// An open doorbell.
#[derive(Debug)]
pub(crate) struct Page {
    file: File,
    /// Where the page starts, if the file is the process's memory.
    address: Option<u64>,
}

fn shown_name() -> PathBuf {
    format!("/memfd:{NAME} (deleted)").into()
}

pub(crate) fn find(pid: u32) -> io::Result<Vec<Doorbell>> {
    let name = MMapPath::Path(shown_name());
    let access = MMPermissions::READ | MMPermissions::WRITE | MMPermissions::SHARED;
    let is_doorbell = |map: &MemoryMap| map.pathname == name && map.perms == access;
    let doorbell = |map: MemoryMap| Doorbell {
        address: map.address.0,
        inode: Inode::new(map.dev.0 as u32, map.dev.1 as u32, map.inode),
    };
    Ok(procfs::mappings(pid)?.into_iter().filter(is_doorbell).map(doorbell).collect())
}

impl Doorbell {
    /// The descriptor is open to anyone who may sample the process. Its memory is only to those who may debug it,
    /// which Yama restricts.
    pub(crate) fn open(&self, target: &Target) -> io::Result<Page> {
        let has_its_size = |file: &File| file.metadata().is_ok_and(|it| it.len() == SIZE as u64);
        if let Some(file) = target.open_shared_memory(&shown_name(), self.inode).filter(has_its_size) {
            return Ok(Page { file, address: None });
        }
        let memory = memory::open_for_writing(target.pid).map_err(|cause| {
            let remedy = "waking it then takes the right to debug it: run as root, or set kernel.yama.ptrace_scope to 0";
            io::Error::new(cause.kind(), format!("the process has closed its agent's descriptor ({cause}); {remedy}"))
        })?;
        // It may have gone on to another program, even a privileged one, since its mappings were read.
        if !find(target.pid)?.contains(self) {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(Page { file: memory, address: Some(self.address) })
    }
}

impl Page {
    pub(crate) fn read<const N: usize>(&self, at: usize) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.file.read_exact_at(&mut bytes, self.address.unwrap_or(0) + at as u64).map(|()| bytes)
    }

    pub(crate) fn write(&self, at: usize, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, self.address.unwrap_or(0) + at as u64)
    }

    /// The memfd, unless the page is reached through the process's memory.
    pub(crate) fn lockable(&self) -> Option<&File> {
        self.address.is_none().then_some(&self.file)
    }
}
