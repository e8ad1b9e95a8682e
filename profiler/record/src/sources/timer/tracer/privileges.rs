//! The kernel ignores a program's setuid bit and its capabilities if the process is traced at the `exec`.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use jitperf_target::{Target, memory, procfs};

use super::timers::find_call_site;
use crate::sys::ptrace::{self, cpu::Registers};

/// Whether a thread that is stopped at a system call is about to start a program with privileges.
pub(super) fn is_about_to_gain(tid: u32) -> bool {
    let gains = || {
        let mut path = [0; libc::PATH_MAX as usize];
        let size = memory::read(tid, Registers::of(tid)?.path_of_exec()?, &mut path);
        let path = Path::new(OsStr::from_bytes(path[..size].split(|&byte| byte == 0).next()?));
        let path = procfs::working_directory(tid)?.join(path);
        // A program that may be run but not read, as `sudo` often is, cannot be examined later either.
        Some(match Target::of(tid)?.open(&path) {
            Ok(file) => grants_privileges(&file),
            Err(error) => error.kind() == std::io::ErrorKind::PermissionDenied,
        })
    };
    gains() == Some(true)
}

fn grants_privileges(program: &File) -> bool {
    const SETUID_OR_SETGID: u32 = 0o6000;
    program.metadata().is_ok_and(|file| file.mode() & SETUID_OR_SETGID != 0)
        || rustix::fs::fgetxattr(program, "security.capability", &mut [0u8; 64]).is_ok()
}

/// Call this at the stop for an `exec`. If the program should have got privileges, this returns true, and the program is
/// started again once the process has been released. None of its code has run yet.
pub(super) fn restore_after_exec(pid: u32) -> bool {
    let is_owed = Target::of(pid)
        .and_then(|target| target.open_program().ok())
        .is_some_and(|file| grants_privileges(&file));
    if is_owed {
        repeat_exec(pid);
    }
    is_owed
}

fn repeat_exec(pid: u32) -> Option<()> {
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
