//! The program that a recording starts, and ends if it outlasts the recording.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jitperf_engine::live::procfs;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, kill_process};

use crate::Messages;
use crate::sys::Signals;

/// Ctrl-C reaches the program too. It has this long to act on it.
const GRACE: Duration = Duration::from_secs(1);
/// The longest wait for the program after SIGTERM.
const PATIENCE: Duration = Duration::from_secs(5);
/// Shells report death by a signal as this plus the signal's number.
const SIGNALLED: i32 = 128;

pub(crate) struct Program(Child);

impl Program {
    pub(crate) fn start(mut command: Command) -> Result<Self> {
        let child =
            command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        Ok(Self(child))
    }

    /// The exit status as a shell gives it, once the program has ended.
    pub(crate) fn status(&mut self) -> Option<u8> {
        // Waiting fails only if our parent left SIGCHLD ignored. The program has ended then, status unknown.
        let status = self.0.try_wait().unwrap_or(Some(Default::default()))?;
        Some(status.code().unwrap_or_else(|| SIGNALLED + status.signal().unwrap_or(0)) as u8)
    }

    /// Ends the program and its descendants. To die of our own SIGTERM counts as success.
    pub(crate) fn end(&mut self, interrupted: bool, signals: &Signals, messages: &mut Messages) -> u8 {
        if let Some(status) = self.wait(if interrupted { GRACE } else { Duration::ZERO }, signals) {
            return status;
        }
        let mut family = Vec::from_iter(procfs::family(&[self.0.id()]));
        for member in family.iter().filter_map(|&pid| Pid::from_raw(pid as i32)) {
            let _ = kill_process(member, Signal::TERM);
        }
        let status = self.wait(PATIENCE, signals);
        wait_for_end(&mut family, if status.is_some() { GRACE } else { Duration::ZERO });
        if let Some(pid) = family.first() {
            messages.warn(format_args!("process {pid} is still running after SIGTERM"));
        }
        status.filter(|&status| i32::from(status) != SIGNALLED + libc::SIGTERM).unwrap_or(0)
    }

    /// Another Ctrl-C cuts the wait short.
    fn wait(&mut self, limit: Duration, signals: &Signals) -> Option<u8> {
        let deadline = Instant::now() + limit;
        while !signals.interrupted()
            && self.status().is_none()
            && let Some(rest) = deadline.checked_duration_since(Instant::now())
        {
            let _ = poll(&mut [PollFd::new(signals, PollFlags::IN)], rest.try_into().ok().as_ref());
        }
        self.status()
    }
}

/// Waits for processes that are not our children, and leaves in the list those that outlast `limit`.
pub(crate) fn wait_for_end(processes: &mut Vec<u32>, limit: Duration) {
    let start = Instant::now();
    loop {
        processes.retain(|&pid| procfs::is_running(pid));
        if processes.is_empty() || start.elapsed() >= limit {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
