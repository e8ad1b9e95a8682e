//! The program that a recording starts, and ends if it outlasts the recording.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jitperf_target::procfs;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, getpgrp, kill_process};

use crate::Messages;
use crate::sys::{Signals, Witness};

/// How long a signal has to take effect before anything is concluded or said.
const GRACE: Duration = Duration::from_secs(1);
/// The longest wait for the program when its time is up.
const PATIENCE: Duration = Duration::from_secs(5);
/// Shells report death by a signal as this plus the signal's number.
const SIGNALLED: i32 = 128;

pub(crate) struct Program {
    child: Child,
    witness: Witness,
}

impl Program {
    pub(crate) fn start(mut command: Command) -> Result<Self> {
        let child =
            command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        Ok(Self { child, witness: Witness::start() })
    }

    /// The exit status as a shell gives it, once the program has ended.
    pub(crate) fn status(&mut self) -> Option<u8> {
        // Waiting fails only if our parent left SIGCHLD ignored. The program has ended then, status unknown.
        let status = self.child.try_wait().unwrap_or(Some(Default::default()))?;
        Some(status.code().unwrap_or_else(|| SIGNALLED + status.signal().unwrap_or(0)) as u8)
    }

    /// Sees the program to its end. One that has got the same signal as we have, as at Ctrl-C, takes its own time.
    pub(crate) fn end(&mut self, interrupted: bool, signals: &Signals, messages: &mut Messages) -> u8 {
        if !interrupted {
            return self.status().unwrap_or_else(|| self.terminate(PATIENCE, signals, messages));
        }
        let mut has_told = false;
        loop {
            // A sender may signal us first and then the group, as `timeout` does.
            let deadline = Instant::now() + GRACE;
            while let Some(rest) = deadline.checked_duration_since(Instant::now()) {
                if let Some(status) = self.wait(rest, signals) {
                    return status;
                }
            }
            if !self.witness.testimony().is_some_and(|signal| self.hears(signal)) {
                return self.terminate(Duration::MAX, signals, messages);
            }
            if !std::mem::replace(&mut has_told, true) {
                messages.say(format_args!("sampling has stopped; waiting for process {}", self.child.id()));
            }
            self.wait(Duration::MAX, signals);
        }
    }

    /// Whether a signal to our process group has any effect on the program.
    fn hears(&self, signal: i32) -> bool {
        let pid = self.child.id();
        procfs::stat(pid).is_some_and(|stat| stat.pgrp == getpgrp().as_raw_pid()) && !self.ignores(signal)
    }

    fn ignores(&self, signal: i32) -> bool {
        procfs::status(self.child.id()).is_some_and(|status| status.sigign >> (signal - 1) & 1 == 1)
    }

    /// Ends the program and its descendants. To die of our own SIGTERM counts as success.
    fn terminate(&mut self, limit: Duration, signals: &Signals, messages: &mut Messages) -> u8 {
        let mut family = Vec::from_iter(procfs::family(&[self.child.id()]));
        for member in family.iter().filter_map(|&pid| Pid::from_raw(pid as i32)) {
            let _ = kill_process(member, Signal::TERM);
        }
        let status = self.wait(if self.ignores(libc::SIGTERM) { PATIENCE } else { limit }, signals);
        wait_for_end(&mut family, if status.is_some() { GRACE } else { Duration::ZERO });
        if let Some(pid) = family.first() {
            messages.warn(format_args!("process {pid} is still running after SIGTERM"));
        }
        status.filter(|&status| i32::from(status) != SIGNALLED + libc::SIGTERM).unwrap_or(0)
    }

    /// Another request to stop cuts the wait short.
    fn wait(&mut self, limit: Duration, signals: &Signals) -> Option<u8> {
        let start = Instant::now();
        while !signals.interrupted()
            && self.status().is_none()
            && let Some(rest) = limit.checked_sub(start.elapsed())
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
