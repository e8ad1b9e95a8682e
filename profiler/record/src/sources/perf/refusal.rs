//! Turns the kernel's error numbers into causes and remedies.

use std::io;

use anyhow::{Error, anyhow};
use jitperf_target::procfs;

use crate::machine;

/// Why not even our own thread can be sampled.
pub(in crate::sources) fn of_sampling(error: io::Error) -> Error {
    let paranoid = machine::kernel_setting("perf_event_paranoid");
    let is_filtered =
        procfs::status(std::process::id()).and_then(|status| status.seccomp).is_some_and(|mode| mode != 0);
    let remedy = remedy(error.raw_os_error().unwrap_or(0), paranoid, is_filtered);
    anyhow!("the kernel refuses to sample (perf_event_open: {error})\n{remedy}")
}

fn remedy(errno: i32, paranoid: Option<i64>, has_seccomp_filter: bool) -> String {
    const CONTAINER: &str = "A seccomp filter blocks the call, as in most containers. Start a Docker container with \
        `--cap-add PERFMON`, or with `--security-opt seccomp=unconfined`, which also serves for Podman. In \
        Kubernetes, add PERFMON to securityContext.capabilities. In a systemd unit, add \
        `SystemCallFilter=perf_event_open`.";
    match (errno, paranoid) {
        (libc::EPERM | libc::ENOSYS, Some(_)) if has_seccomp_filter => CONTAINER.into(),
        (libc::EACCES | libc::EPERM, Some(level @ 3..)) => format!(
            "kernel.perf_event_paranoid is {level}. Run `sudo sysctl kernel.perf_event_paranoid=2` (on the host, \
             if this is a container), which lets users sample their own programs."
        ),
        (libc::EACCES, _) if has_seccomp_filter => CONTAINER.into(),
        (libc::EACCES | libc::EPERM, _) => {
            "kernel.perf_event_paranoid allows it, so a security module such as \
            SELinux does not. Look for `perf_event` in the audit log, or run as root."
                .into()
        }
        (libc::ENOSYS, _) | (_, None) => {
            "This kernel has no perf events, as under gVisor, WSL 1 and qemu-user. \
            Record on a Linux kernel that has CONFIG_PERF_EVENTS."
                .into()
        }
        (libc::ENOENT | libc::EOPNOTSUPP | libc::ENODEV, _) => {
            "This machine cannot sample that event; virtual machines often lack counters. Use `-e cpu-clock`."
                .into()
        }
        (libc::EMFILE | libc::ENFILE, _) => DESCRIPTORS.into(),
        _ => "jitperf needs Linux 4.1 or later, on x86-64, aarch64 or i686.".into(),
    }
}

const DESCRIPTORS: &str =
    "Each thread takes two file descriptors on each CPU. Raise the limit with `ulimit -n`.";

/// Why a thread cannot be sampled although ours can.
pub(super) fn of_thread(error: io::Error, thread: u32) -> Error {
    match error.raw_os_error() {
        Some(libc::EACCES | libc::EPERM) => anyhow!(
            "the kernel refuses to sample process {thread} ({error})\nIt is another user's, or has changed its \
             privileges. Run jitperf as that user or with sudo; in a container, add `--cap-add SYS_PTRACE`."
        ),
        Some(libc::EMFILE | libc::ENFILE) => anyhow!("cannot sample every thread ({error})\n{DESCRIPTORS}"),
        _ => of_sampling(error),
    }
}

/// Why not even the smallest rings can be mapped.
pub(super) fn of_memory(error: io::Error) -> Error {
    anyhow!(
        "the kernel refuses memory for samples ({error})\nEnd this user's other recordings, raise `ulimit -l`, \
         or run `sudo sysctl kernel.perf_event_mlock_kb=4096`."
    )
}

#[cfg(test)]
mod tests {
    use super::remedy;

    #[test]
    fn each_cause_gets_its_own_remedy() {
        assert!(remedy(libc::EACCES, Some(4), false).contains("sysctl kernel.perf_event_paranoid=2"));
        assert!(remedy(libc::EACCES, Some(3), true).contains("on the host"));
        assert!(remedy(libc::EPERM, Some(4), true).contains("--cap-add PERFMON"));
        assert!(remedy(libc::EACCES, Some(2), false).contains("SELinux"));
        assert!(remedy(libc::ENOSYS, None, true).contains("CONFIG_PERF_EVENTS"));
        assert!(remedy(libc::ENOENT, Some(2), false).contains("-e cpu-clock"));
    }
}
