//! How a process has ended, for those who are not its parent.

use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;

use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::{procfs, sys};

/// A hold on a process, through which its exit status can be read later.
#[derive(Clone)]
pub struct Ending {
    pid: u32,
    pidfd: Arc<OwnedFd>,
}

impl Ending {
    /// `None` if the process is gone already, or if the kernel is older than 5.3.
    pub fn of(pid: u32) -> Option<Self> {
        let pidfd = pidfd_open(Pid::from_raw(pid.cast_signed())?, PidfdFlags::empty()).ok()?;
        Some(Self { pid, pidfd: Arc::new(pidfd) })
    }

    /// `None` while the process runs. Before Linux 6.15, it is also `None` once the parent has collected the status.
    pub fn status(&self) -> Option<ExitStatus> {
        let of_zombie = procfs::process_stat(self.pid).filter(|stat| stat.state == 'Z');
        // The descriptor is asked last, in case the parent collects the status in between.
        sys::status_of_collected(&self.pidfd).or_else(|| of_zombie?.exit_code).map(ExitStatus::from_raw)
    }
}
