//! What `/proc` says about processes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

pub use procfs_core::process::{MMPermissions, MMapPath, MemoryMap, Schedstat};
use procfs_core::process::{MemoryMaps, Stat, StatFlags, Status};
use procfs_core::{FromRead, ProcResult};

/// Reads and parses a file. Names in it may be any bytes, but the parsers want UTF-8, so other bytes are replaced.
fn parse<T>(path: String, parser: fn(io::Cursor<String>) -> ProcResult<T>) -> io::Result<T> {
    let text = String::from_utf8_lossy(&fs::read(path)?).into_owned();
    parser(io::Cursor::new(text)).map_err(io::Error::other)
}

/// A thread's `status` file, which has its user ids and its pid in each namespace.
pub fn status(tid: u32) -> Option<Status> {
    parse(format!("/proc/{tid}/status"), Status::from_read).ok()
}

/// The `stat` file of one thread, without the times of the process's other threads.
pub fn stat(tid: u32) -> Option<Stat> {
    parse(format!("/proc/{tid}/task/{tid}/stat"), Stat::from_read).ok()
}

/// A thread's `status` file as it is. gVisor's lacks fields that [`status`] requires.
pub fn status_text(tid: u32) -> Option<Vec<u8>> {
    fs::read(format!("/proc/{tid}/status")).ok()
}

/// The numbers that follow `NAME:` in the text of a `status` file.
pub fn numbers_in_status(text: &[u8], name: &str) -> Vec<u32> {
    let mut lines = text.split(|&byte| byte == b'\n');
    let value = lines.find_map(|line| line.strip_prefix(name.as_bytes())?.strip_prefix(b":"));
    let value = String::from_utf8_lossy(value.unwrap_or_default());
    value.split_whitespace().filter_map(|word| word.parse().ok()).collect()
}

/// The process that a thread belongs to.
pub fn process_of(tid: u32) -> Option<u32> {
    numbers_in_status(&status_text(tid)?, "Tgid").pop()
}

/// The `stat` file of a whole process, with the times of all its threads.
pub fn process_stat(pid: u32) -> Option<Stat> {
    parse(format!("/proc/{pid}/stat"), Stat::from_read).ok()
}

/// Whether a thread's descriptor is of a device that gives zeros or random bytes without end.
pub fn is_endless_device(tid: u32, descriptor: u32) -> bool {
    let path = fs::read_link(format!("/proc/{tid}/fd/{descriptor}")).unwrap_or_default();
    ["/dev/zero", "/dev/random", "/dev/urandom"].iter().any(|device| path == Path::new(device))
}

/// The arguments with which a process was started, unless it has overwritten them.
pub fn command_line(pid: u32) -> Vec<Vec<u8>> {
    let text = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    text.split(|&byte| byte == 0).filter(|word| !word.is_empty()).map(<[u8]>::to_vec).collect()
}

/// The kernel's name for a thread, padded with zeros.
pub fn thread_name(tid: u32) -> Option<[u8; 16]> {
    let mut name = [0; 16];
    let size = File::open(format!("/proc/{tid}/comm")).ok()?.read(&mut name).ok()?;
    // The file ends with a line break.
    name[size.checked_sub(1)?] = 0;
    Some(name)
}

/// How long a thread has run and has waited for a CPU, and how often it has got one. gVisor does not say.
pub fn schedstat(tid: u32) -> Option<Schedstat> {
    parse(format!("/proc/{tid}/schedstat"), Schedstat::from_read).ok()
}

/// A value that the kernel has given to the process's program, such as `AT_EXECFN`. The program must be a 64-bit one.
pub fn auxiliary_value(pid: u32, kind: u64) -> Option<u64> {
    let bytes = fs::read(format!("/proc/{pid}/auxv")).ok()?;
    let (pairs, _rest) = bytes.as_chunks().0.as_chunks();
    let [_, value] = pairs.iter().find(|[found, _]| u64::from_ne_bytes(*found) == kind)?;
    Some(u64::from_ne_bytes(*value))
}

/// The `stat` file of this whole process.
pub fn own_stat() -> Option<Stat> {
    parse("/proc/self/stat".into(), Stat::from_read).ok()
}

/// False if `/proc` has been mounted for another pid namespace than ours, so that its numbers mean other processes.
pub fn is_of_our_namespace() -> bool {
    own_stat().is_some_and(|stat| stat.pid.cast_unsigned() == std::process::id())
}

/// Whether the thread is a zombie, or dead.
fn has_ended(thread: &Stat) -> bool {
    matches!(thread.state, 'Z' | 'X')
}

fn is_ending(thread: &Stat) -> bool {
    has_ended(thread) || thread.flags & StatFlags::PF_EXITING.bits() != 0
}

/// Whether the process exists and has a thread that has not ended.
pub fn is_running(pid: u32) -> bool {
    if stat(pid).is_some_and(|first| !has_ended(&first)) {
        return true;
    }
    let Ok(tids) = threads(pid) else { return false };
    tids.into_iter().filter_map(stat).any(|thread| !has_ended(&thread))
}

/// The name of a process's program, unless its main thread is ending or has ended.
pub fn program_unless_ending(pid: u32) -> Option<PathBuf> {
    stat(pid).filter(|thread| !is_ending(thread)).map(|thread| thread.comm.into())
}

fn numbered_entries(directory: &str) -> io::Result<Vec<u32>> {
    Ok(fs::read_dir(directory)?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
}

/// The pids of all visible processes.
pub fn processes() -> Vec<u32> {
    numbered_entries("/proc").unwrap_or_default()
}

/// The tids of a process's threads.
pub fn threads(pid: u32) -> io::Result<Vec<u32>> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

/// The processes `roots` and all their descendants, apart from this process and its descendants.
pub fn family(roots: &[u32]) -> BTreeSet<u32> {
    let mut children = BTreeMap::<u32, Vec<u32>>::new();
    for process in processes().into_iter().filter(|&pid| pid != std::process::id()).filter_map(stat) {
        children.entry(process.ppid as u32).or_default().push(process.pid as u32);
    }
    let mut family = BTreeSet::new();
    let mut unvisited = roots.to_vec();
    while let Some(pid) = unvisited.pop() {
        family.insert(pid);
        unvisited.extend(children.remove(&pid).unwrap_or_default());
    }
    family
}

/// A process's mappings, in order of address.
pub fn mappings(pid: u32) -> io::Result<Vec<MemoryMap>> {
    // A main thread that has ended shows no mappings, while the other threads run on.
    for tid in threads(pid)? {
        let maps = parse_mappings(&mappings_text(tid)?)?;
        if !maps.is_empty() {
            return Ok(maps);
        }
    }
    Ok(Vec::new())
}

/// The `maps` file of a thread's process, as it is.
pub fn mappings_text(tid: u32) -> io::Result<Vec<u8>> {
    fs::read(format!("/proc/{tid}/maps"))
}

/// Parses lines of a `maps` file.
pub fn parse_mappings(text: &[u8]) -> io::Result<Vec<MemoryMap>> {
    let mut maps =
        MemoryMaps::from_read(String::from_utf8_lossy(text).as_bytes()).map_err(io::Error::other)?.0;
    // gVisor gives its vDSO no name, and maps it just after the vDSO's data.
    if let Some(data) = maps.iter().position(|map| map.pathname == MMapPath::Vvar)
        && let [data, next, ..] = &mut maps[data..]
        && next.pathname == MMapPath::Anonymous
        && next.address.0 == data.address.1
        && next.perms.contains(MMPermissions::EXECUTE)
    {
        next.pathname = MMapPath::Vdso;
    }
    Ok(maps)
}

/// A process's `maps` file, kept open. It can still be read after the process has made itself undumpable, and never
/// shows a program that the process has gone on to.
pub struct OpenMappings(File);

impl OpenMappings {
    /// Fails if we may not look into the process.
    pub fn of(pid: u32) -> io::Result<Self> {
        File::open(format!("/proc/{pid}/maps")).map(Self)
    }

    /// The mappings as they are now. There are none once the program has ended.
    pub fn read(&mut self) -> io::Result<Vec<MemoryMap>> {
        let mut text = Vec::new();
        self.0.rewind()?;
        self.0.read_to_end(&mut text)?;
        parse_mappings(&text)
    }
}

/// The path of a mapping's file. It ends in ` (deleted)` if the file has lost that name.
pub fn path_of(map: &MemoryMap) -> Option<&Path> {
    if let MMapPath::Path(path) = &map.pathname { Some(path) } else { None }
}

/// The value that an environment variable had when the process started.
pub fn variable(pid: u32, name: &str) -> Option<Vec<u8>> {
    let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let mut entries = environment.split(|&byte| byte == 0);
    entries.find_map(|entry| Some(entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?.to_vec()))
}

/// The path of the process's program, spelled as in its mappings.
pub fn program(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/exe")).ok()
}

/// The path of the process's working directory. If the process's root is a mount of its own, as in a container, this
/// is the path that the process sees.
pub fn working_directory(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

/// A thread's `syscall` file. For a blocked or stopped thread, it ends with the stack pointer and the program counter.
pub fn system_call(tid: u32) -> io::Result<String> {
    // A single read is enough, and is cheapest. This function is called for each waiting thread, a thousand times a second.
    let mut line = [0; 256];
    let size = File::open(format!("/proc/{tid}/syscall"))?.read(&mut line)?;
    Ok(String::from_utf8_lossy(&line[..size]).into_owned())
}

/// The inodes of the sockets in the process's network namespace that were bound to a path with this ending.
pub fn unix_sockets_bound_to(pid: u32, ending: &str) -> Vec<u64> {
    const INODE_COLUMN: usize = 6;
    let table = fs::read(format!("/proc/{pid}/net/unix")).unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let rows = table.lines().filter(|row| row.ends_with(ending));
    rows.filter_map(|row| row.split_whitespace().nth(INODE_COLUMN)?.parse().ok()).collect()
}
