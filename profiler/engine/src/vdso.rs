//! The running kernel's vDSO, which is in no file.

use std::os::unix::fs::FileExt;

use bytes::Bytes;
use jitperf_target::memory;
use jitperf_target::procfs::{self, MMapPath};

/// Copies the vDSO from this process's own memory.
pub(crate) fn read() -> Option<Bytes> {
    // `/proc` may be that of another pid namespace, in which this process has another pid than it knows.
    let pid = procfs::own_stat()?.pid.cast_unsigned();
    let mappings = procfs::mappings(pid).ok()?;
    let (start, end) = mappings.iter().find(|mapping| mapping.pathname == MMapPath::Vdso)?.address;
    let mut bytes = vec![0; (end - start) as usize];
    memory::open(pid).ok()?.read_exact_at(&mut bytes, start).ok()?;
    Some(bytes.into())
}
