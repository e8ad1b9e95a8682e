//! The kernel ignores a program's setuid bit and its capabilities if the process is traced at the `exec`.

use std::os::unix::fs::{FileExt, MetadataExt};

use jitperf_target::{memory, procfs};

use super::timers::find_call_site;
use crate::sys::ptrace;

/// Call this at the stop for an `exec`. If the program should have got privileges, it is started again once the
/// process has been released. None of its code has run yet.
pub(super) fn restore_after_exec(pid: u32) -> Option<()> {
    const SETUID_OR_SETGID: u32 = 0o6000;
    let program = format!("/proc/{pid}/exe");
    let has_capabilities = rustix::fs::getxattr(&program, "security.capability", &mut [0u8; 64]).is_ok();
    if std::fs::metadata(&program).ok()?.mode() & SETUID_OR_SETGID == 0 && !has_capabilities {
        return None;
    }

    let memory = memory::open(pid).ok()?;
    let path = procfs::auxiliary_value(pid, libc::AT_EXECFN as _)?;
    // A program that was started through a descriptor cannot be found again, since the `exec` has closed that.
    let mut start_of_path = [0; 8];
    memory.read_exact_at(&mut start_of_path, path).ok()?;
    if &start_of_path == b"/dev/fd/" {
        return None;
    }
    ptrace::repeat_exec(pid, &memory, find_call_site(pid, &memory)?, path)
}
