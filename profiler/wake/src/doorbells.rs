//! Finds a process's doorbells, and a way to write to each.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use jitdump_format::doorbell::{NAME, SIZE};

/// The page of one agent, as the process has mapped it.
pub(crate) struct Doorbell {
    process: PathBuf,
    address: u64,
    pub(crate) inode: u64,
}

/// An open doorbell.
#[derive(Debug)]
pub(crate) struct Page {
    file: File,
    /// Where the page starts, if the file is the process's memory.
    address: Option<u64>,
}

fn shown_name() -> String {
    format!("/memfd:{NAME} (deleted)")
}

pub(crate) fn find(pid: u32) -> io::Result<Vec<Doorbell>> {
    let (process, name) = (PathBuf::from(format!("/proc/{pid}")), shown_name());
    let maps = fs::read(process.join("maps"))?;
    let doorbell = |line: &str| {
        // START-END PERMISSIONS OFFSET DEVICE INODE NAME
        let [range, "rw-s", _, _, inode] =
            line.strip_suffix(&name)?.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let address = u64::from_str_radix(range.split_once('-')?.0, 16).ok()?;
        Some(Doorbell { process: process.clone(), address, inode: inode.parse().ok()? })
    };
    Ok(String::from_utf8_lossy(&maps).lines().filter_map(doorbell).collect())
}

/// The process's id as it sees itself, which differs in a container.
pub(crate) fn inner_pid(pid: u32) -> io::Result<u32> {
    let status = fs::read(format!("/proc/{pid}/status"))?;
    let status = String::from_utf8_lossy(&status);
    let ids = status.lines().find_map(|line| line.strip_prefix("NStgid:"));
    Ok(ids.and_then(|ids| ids.split_whitespace().next_back()?.parse().ok()).unwrap_or(pid))
}

impl Doorbell {
    /// The descriptor is open to anyone who may sample the process. Its memory is only to those who may debug it,
    /// which Yama restricts.
    pub(crate) fn open(&self) -> io::Result<Page> {
        let open = |path: &Path| File::options().read(true).write(true).open(path);
        let name = shown_name();
        let descriptors = fs::read_dir(self.process.join("fd"))?.flatten().map(|entry| entry.path());
        let doorbells =
            descriptors.filter(|path| fs::read_link(path).is_ok_and(|target| target == Path::new(&name)));
        let is_this =
            |file: &File| file.metadata().is_ok_and(|it| (it.ino(), it.len()) == (self.inode, SIZE as u64));
        if let Some(file) = doorbells.filter_map(|path| open(&path).ok()).find(is_this) {
            return Ok(Page { file, address: None });
        }
        let memory = open(&self.process.join("mem")).map_err(|cause| {
            let remedy = "waking it then takes the right to debug it: run as root, or set kernel.yama.ptrace_scope to 0";
            io::Error::new(cause.kind(), format!("the process has closed its agent's descriptor ({cause}); {remedy}"))
        })?;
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
