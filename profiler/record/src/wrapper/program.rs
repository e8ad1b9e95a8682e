//! The command that a recording has started.

use std::io;
use std::process::Command;
use std::time::{Duration, Instant};

use jitperf_target::procfs;
use rustix::process::{Pid, WaitOptions, waitpid};

use crate::sys;

/// Shells report death by a signal as this plus the signal's number.
pub(super) const SIGNALLED: u8 = 128;

pub(super) struct Program {
    pub(super) pid: u32,
    /// The exit status as a shell gives it, once the program has ended.
    pub(super) status: Option<u8>,
    /// The signal that has killed it, if one has.
    pub(super) fatal_signal: Option<i32>,
}

impl Program {
    pub(super) fn start(command: &mut Command) -> io::Result<Self> {
        Ok(Self { pid: command.spawn()?.id(), status: None, fatal_signal: None })
    }

    /// Collects its status if it has ended. With `reaps_orphans`, every other child that has ended is collected too.
    pub(super) fn reap(&mut self, reaps_orphans: bool) {
        // A plain `wait` would also collect the stops that are meant for a tracer on another thread of ours.
        let next_ended = |own_pid| match sys::ended_child(Some(own_pid)) {
            None if reaps_orphans => sys::ended_child(None),
            ended => ended,
        };
        while self.status.is_none()
            && let Some(pid) = next_ended(self.pid)
            && let Ok(Some((_, status))) = waitpid(Pid::from_raw(pid.cast_signed()), WaitOptions::NOHANG)
        {
            if pid == self.pid {
                self.fatal_signal = status.terminating_signal();
                let by_signal = SIGNALLED + self.fatal_signal.unwrap_or(0) as u8;
                self.status = Some(status.exit_status().map_or(by_signal, |code| code as u8));
            }
        }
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
