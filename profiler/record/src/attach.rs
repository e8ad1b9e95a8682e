//! Finds and describes processes that are already running.

use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result};
use jitperf_perf_data::{FileIdentity, Mmap, Record, Schema, Task};
use jitperf_target::procfs::{self, MMPermissions, MMapPath, MemoryMap};

use crate::Messages;

/// The processes to sample: those asked for, and the descendants that they have now.
pub(crate) fn processes(wanted: &[u32], messages: &mut Messages) -> Result<Vec<u32>> {
    let process = |&id: &u32| {
        procfs::status(id).map(|it| it.tgid as u32).with_context(|| format!("there is no process {id}"))
    };
    let wanted = wanted.iter().map(process).collect::<Result<Vec<_>>>()?;
    let is_barred =
        |pid| procfs::mappings(pid).is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied);
    let (barred, open): (Vec<u32>, _) =
        procfs::family(&wanted).into_iter().partition(|&pid| !wanted.contains(&pid) && is_barred(pid));
    if !barred.is_empty() && !wanted.iter().any(|&pid| is_barred(pid)) {
        messages.warn(format_args!("the child processes {barred:?} are left out; sampling them takes sudo"));
    }
    Ok(open)
}

pub(crate) fn threads(processes: &[u32]) -> Vec<u32> {
    processes.iter().flat_map(|&pid| procfs::threads(pid).unwrap_or_default()).collect()
}

/// The threads that the process has now.
pub(crate) fn tasks(pid: u32) -> impl Iterator<Item = Task> {
    procfs::threads(pid).unwrap_or_default().into_iter().map(move |tid| Task { pid, tid })
}

/// The names of a process's threads, and its executable mappings. Markers of dumps are among those.
pub(crate) fn describe(pid: u32, schema: &Schema) -> Vec<Record> {
    let name = |tid| Some(schema.comm(Task { pid, tid }, procfs::stat(tid)?.comm.as_bytes(), 0));
    let mapping = |map: MemoryMap| {
        let path = match &map.pathname {
            MMapPath::Path(path) => path.as_os_str().as_bytes(),
            MMapPath::Vdso => b"[vdso]",
            MMapPath::Vsyscall => b"[vsyscall]",
            MMapPath::Heap => b"[heap]",
            _ => b"//anon",
        };
        let identity =
            FileIdentity::Inode { major: map.dev.0 as u32, minor: map.dev.1 as u32, inode: map.inode };
        let range = map.address.0..map.address.1;
        schema.mmap(&Mmap { pid, range, file_offset: map.offset, executable: true, path, identity }, 0)
    };
    let mappings = procfs::mappings(pid).unwrap_or_default().into_iter();
    let executable = mappings.filter(|map| map.perms.contains(MMPermissions::EXECUTE));
    threads(&[pid]).into_iter().filter_map(name).chain(executable.map(mapping)).collect()
}
