//! What `/proc` and `/sys` say about the machine and its processes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::time::{Duration, Instant};

pub(crate) fn kernel_setting(name: &str) -> Option<i64> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

/// The address of the kernel's code, or 0 if it is hidden from this user.
pub(crate) fn kernel_start() -> Option<u64> {
    let mut lines = BufReader::new(File::open("/proc/kallsyms").ok()?).lines().map_while(Result::ok);
    let line = lines.find(|line| line.ends_with(" _text") || line.ends_with(" _stext"))?;
    u64::from_str_radix(line.split(' ').next()?, 16).ok()
}

/// In ascending order. A container's `/proc/stat` may be renumbered, so `/sys` comes first.
pub(crate) fn online_cpus() -> io::Result<Vec<u32>> {
    let Ok(list) = fs::read_to_string("/sys/devices/system/cpu/online") else {
        let number = |line: &str| line.strip_prefix("cpu")?.split(' ').next()?.parse().ok();
        return Ok(fs::read_to_string("/proc/stat")?.lines().filter_map(number).collect());
    };
    let range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    };
    Ok(list.trim().split(',').filter_map(range).flatten().collect())
}

fn status(process: impl std::fmt::Display, field: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{process}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().to_owned()))
}

pub(crate) fn has_seccomp_filter() -> bool {
    status("self", "Seccomp").is_some_and(|mode| mode != "0")
}

/// The process that a thread belongs to.
pub(crate) fn process_of(tid: u32) -> Option<u32> {
    status(tid, "Tgid")?.parse().ok()
}

/// Whether the process exists and some thread of it has not ended.
pub(crate) fn is_running(pid: u32) -> bool {
    let runs = |&tid: &u32| status(tid, "State").is_some_and(|state| !state.starts_with(['Z', 'X']));
    threads(pid).is_ok_and(|threads| threads.iter().any(runs))
}

/// Waits for processes that are not our children, and leaves in the list those that outlast `limit`.
pub(crate) fn wait_for_end(processes: &mut Vec<u32>, limit: Duration) {
    let start = Instant::now();
    loop {
        processes.retain(|&pid| is_running(pid));
        if processes.is_empty() || start.elapsed() >= limit {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The value of a variable when the process started.
pub(crate) fn variable(pid: u32, name: &str) -> Option<Vec<u8>> {
    let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let mut entries = environment.split(|&byte| byte == 0);
    entries.find_map(|entry| Some(entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?.to_vec()))
}

fn numbered_entries(directory: &str) -> io::Result<Vec<u32>> {
    Ok(fs::read_dir(directory)?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
}

pub(crate) fn processes() -> Vec<u32> {
    numbered_entries("/proc").unwrap_or_default()
}

pub(crate) fn threads(pid: u32) -> io::Result<Vec<u32>> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

pub(crate) fn thread_name(tid: u32) -> Vec<u8> {
    let mut name = fs::read(format!("/proc/{tid}/comm")).unwrap_or_default();
    name.pop_if(|last| *last == b'\n');
    name
}

/// The processes `roots` and all their descendants, apart from us and ours.
pub(crate) fn family(roots: &[u32]) -> BTreeSet<u32> {
    let mut children = BTreeMap::<u32, Vec<u32>>::new();
    for pid in processes().into_iter().filter(|&pid| pid != std::process::id()) {
        if let Some(parent) = status(pid, "PPid").and_then(|parent| parent.parse().ok()) {
            children.entry(parent).or_default().push(pid);
        }
    }
    let (mut family, mut unvisited) = (BTreeSet::new(), roots.to_vec());
    while let Some(pid) = unvisited.pop() {
        family.insert(pid);
        unvisited.extend(children.remove(&pid).unwrap_or_default());
    }
    family
}

/// A line of `/proc/PID/maps`.
pub(crate) struct Mapping {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) protection: i32,
    pub(crate) flags: i32,
    pub(crate) offset: u64,
    /// Major and minor.
    pub(crate) device: [u32; 2],
    pub(crate) inode: u64,
    pub(crate) path: Vec<u8>,
}

pub(crate) fn mappings(pid: u32) -> io::Result<Vec<Mapping>> {
    // A main thread that has ended shows none, while the other threads run on.
    for tid in threads(pid)? {
        let maps = fs::read(format!("/proc/{tid}/maps"))?;
        if !maps.is_empty() {
            return Ok(maps.split(|&byte| byte == b'\n').filter_map(mapping).collect());
        }
    }
    Ok(Vec::new())
}

fn mapping(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let (range, access, offset, device, inode) = (text()?, text()?, text()?, text()?, text()?);
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let ((start, end), (major, minor)) = (range.split_once('-')?, device.split_once(':')?);
    let rights = [('r', libc::PROT_READ), ('w', libc::PROT_WRITE), ('x', libc::PROT_EXEC)];
    Some(Mapping {
        start: hex(start)?,
        end: hex(end)?,
        protection: rights.iter().filter(|right| access.contains(right.0)).map(|right| right.1).sum(),
        flags: if access.ends_with('s') { libc::MAP_SHARED } else { libc::MAP_PRIVATE },
        offset: hex(offset)?,
        device: [hex(major)? as u32, hex(minor)? as u32],
        inode: inode.parse().ok()?,
        path: fields.next().unwrap_or_default().trim_ascii_start().to_vec(),
    })
}
