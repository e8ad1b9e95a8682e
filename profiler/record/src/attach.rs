//! Finds and describes processes that are already running.

use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result};
use jitperf_perf_data::{FileIdentity, Mmap, Record, Schema, Task};
use jitperf_target::procfs::{self, MMPermissions, MMapPath, MemoryMap};

use crate::Messages;

/// The processes to sample: those asked for, and the descendants that they have now.
pub(crate) fn processes(wanted: &[u32], messages: &mut Messages) -> Result<Vec<u32>> {
    // An id may be that of any thread of a process.
    let mut roots = Vec::new();
    for &id in wanted {
        roots.push(procfs::process_of(id).with_context(|| format!("there is no process {id}"))?);
    }
    let (left_out, sampled): (Vec<u32>, Vec<u32>) =
        procfs::family(&roots).into_iter().partition(|&pid| !roots.contains(&pid) && is_forbidden(pid));
    // If a process that was asked for is forbidden too, the kernel's refusal says all that the user needs.
    if !left_out.is_empty() && !roots.iter().any(|&pid| is_forbidden(pid)) {
        messages
            .warn(format_args!("the child processes {left_out:?} are left out; sampling them takes sudo"));
    }
    Ok(sampled)
}

/// Whether we may not look into the process.
pub(crate) fn is_forbidden(pid: u32) -> bool {
    procfs::mappings(pid).is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
}

/// The ids of the threads that the processes have now.
pub(crate) fn threads(processes: &[u32]) -> Vec<u32> {
    processes.iter().flat_map(|&pid| procfs::threads(pid).unwrap_or_default()).collect()
}

/// The threads that the process has now.
pub(crate) fn tasks(pid: u32) -> impl Iterator<Item = Task> {
    procfs::threads(pid).unwrap_or_default().into_iter().map(move |tid| Task { pid, tid })
}

/// Records of the names of a process's threads, and of its executable mappings. Those include the markers of dumps.
pub(crate) fn describe(pid: u32, schema: &Schema) -> Vec<Record> {
    let mut records = Vec::new();
    for task in tasks(pid) {
        if let Some(stat) = procfs::stat(task.tid) {
            records.push(schema.comm(task, stat.comm.as_bytes(), 0));
        }
    }
    for map in procfs::mappings(pid).unwrap_or_default() {
        if map.perms.contains(MMPermissions::EXECUTE) {
            records.push(schema.mmap(&as_mmap(pid, &map), 0));
        }
    }
    records
}

/// The mapping as the kernel would have reported it.
pub fn as_mmap(pid: u32, map: &MemoryMap) -> Mmap<'_> {
    let path = match &map.pathname {
        MMapPath::Path(path) => path.as_os_str().as_bytes(),
        MMapPath::Vdso => b"[vdso]",
        MMapPath::Vsyscall => b"[vsyscall]",
        MMapPath::Heap => b"[heap]",
        _ => b"//anon",
    };
    let (major, minor) = map.dev;
    let (start, end) = map.address;
    let identity = FileIdentity::Inode { major: major as u32, minor: minor as u32, inode: map.inode };
    Mmap { pid, range: start..end, file_offset: map.offset, executable: true, path, identity }
}
