//! What `/proc` says about processes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fs, io};

use jitperf_code::roots::relative;
pub use procfs_core::process::{MMPermissions, MMapPath, MemoryMap};
use procfs_core::process::{MemoryMaps, Stat, StatFlags, Status};
use procfs_core::{FromRead, ProcResult};

/// Names in these files are any bytes, and the parsers want text.
fn parse<T>(path: String, parser: fn(io::Cursor<String>) -> ProcResult<T>) -> io::Result<T> {
    parser(io::Cursor::new(String::from_utf8_lossy(&fs::read(path)?).into_owned())).map_err(io::Error::other)
}

pub fn status(tid: u32) -> Option<Status> {
    parse(format!("/proc/{tid}/status"), Status::from_read).ok()
}

pub fn stat(tid: u32) -> Option<Stat> {
    parse(format!("/proc/{tid}/task/{tid}/stat"), Stat::from_read).ok()
}

/// Its pid in its own namespace.
pub fn own_pid(pid: u32) -> Option<u32> {
    status(pid)?.nspid?.pop()?.try_into().ok()
}

fn is_ending(thread: &Stat) -> bool {
    matches!(thread.state, 'Z' | 'X') || thread.flags & StatFlags::PF_EXITING.bits() != 0
}

/// Whether the process exists and some thread of it has not ended.
pub fn is_running(pid: u32) -> bool {
    threads(pid).is_ok_and(|threads| {
        threads.into_iter().filter_map(stat).any(|thread| !matches!(thread.state, 'Z' | 'X'))
    })
}

/// The name of a process's program, if its first thread runs on.
pub(super) fn program_unless_ending(pid: u32) -> Option<PathBuf> {
    stat(pid).filter(|thread| !is_ending(thread)).map(|thread| thread.comm.into())
}

fn numbered_entries(directory: &str) -> io::Result<Vec<u32>> {
    Ok(fs::read_dir(directory)?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
}

pub fn processes() -> Vec<u32> {
    numbered_entries("/proc").unwrap_or_default()
}

pub fn threads(pid: u32) -> io::Result<Vec<u32>> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

/// The processes `roots` and all their descendants, apart from us and ours.
pub fn family(roots: &[u32]) -> BTreeSet<u32> {
    let mut children = BTreeMap::<u32, Vec<u32>>::new();
    for process in processes().into_iter().filter(|&pid| pid != std::process::id()).filter_map(stat) {
        children.entry(process.ppid as u32).or_default().push(process.pid as u32);
    }
    let (mut family, mut unvisited) = (BTreeSet::new(), roots.to_vec());
    while let Some(pid) = unvisited.pop() {
        family.insert(pid);
        unvisited.extend(children.remove(&pid).unwrap_or_default());
    }
    family
}

pub fn mappings(pid: u32) -> io::Result<Vec<MemoryMap>> {
    // A main thread that has ended shows none, while the other threads run on.
    for tid in threads(pid)? {
        let maps = parse(format!("/proc/{tid}/maps"), MemoryMaps::from_read)?.0;
        if !maps.is_empty() {
            return Ok(maps);
        }
    }
    Ok(Vec::new())
}

/// The value of a variable when the process started.
pub fn variable(pid: u32, name: &str) -> Option<Vec<u8>> {
    let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let mut entries = environment.split(|&byte| byte == 0);
    entries.find_map(|entry| Some(entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?.to_vec()))
}

/// What a path leads to for that process.
pub fn seen_by(pid: u32, path: &Path) -> PathBuf {
    Path::new(&format!("/proc/{pid}/root")).join(relative(path))
}

/// The file behind a mapping, even if it has been deleted. Only a privileged user may open this.
pub(super) fn mapped_file(pid: u32, range: &Range<u64>) -> PathBuf {
    format!("/proc/{pid}/map_files/{:x}-{:x}", range.start, range.end).into()
}

/// The process's descriptors for a file that it has deleted.
pub(super) fn descriptors_of(pid: u32, path: &Path) -> impl Iterator<Item = PathBuf> {
    let descriptors =
        std::iter::once_with(move || fs::read_dir(format!("/proc/{pid}/fd"))).flatten().flatten().flatten();
    let is_it =
        move |target: PathBuf| crate::mapped_file::path_of(target.as_os_str().as_encoded_bytes()) == path;
    descriptors.map(|entry| entry.path()).filter(move |link| link.read_link().is_ok_and(is_it))
}
