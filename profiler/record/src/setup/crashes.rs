//! Decides which dumps outlive the recording. A core file does not hold the dump that names its code.

use std::collections::VecDeque;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use jitperf_code::text::printable_path;
use jitperf_target::Target;

/// The dumps of so many processes are kept, so that a service whose workers crash again and again fills no disk.
const MOST_KEPT: usize = 8;

/// The signals by which a program dies of its own faults.
const FAULTS: [i32; 7] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT, libc::SIGTRAP, libc::SIGSYS];

pub(crate) fn is_fault(signal: i32) -> bool {
    FAULTS.contains(&signal)
}

/// The dumps of a process that has ended.
pub(crate) struct EndedDumps {
    pub(super) target: Target,
    /// The paths as the process saw them.
    pub(super) paths: Vec<PathBuf>,
    /// The dumps of its ancestors, which are not this process's to remove.
    pub(super) inherited: Vec<PathBuf>,
}

/// The dumps that have not been removed, although their processes have ended.
#[derive(Default)]
pub(crate) struct Crashes {
    /// The latest is last.
    crashed: VecDeque<EndedDumps>,
    /// The last process of which the kernel has not told how it ended.
    undecided: Option<EndedDumps>,
}

impl Crashes {
    /// Takes the dumps of a process that has just ended. Returns dumps that are no longer needed, maybe another's.
    pub(super) fn sort_out(&mut self, dumps: EndedDumps, status: Option<ExitStatus>) -> Option<EndedDumps> {
        match status {
            _ if dumps.paths.is_empty() && dumps.inherited.is_empty() => Some(dumps),
            None if dumps.paths.is_empty() => Some(dumps),
            None => self.undecided.replace(dumps),
            Some(status) if status.core_dumped() || status.signal().is_some_and(is_fault) => {
                self.crashed.push_back(dumps);
                if self.crashed.len() > MOST_KEPT { self.crashed.pop_front() } else { None }
            }
            Some(_) => Some(dumps),
        }
    }

    /// Ends the recording, and returns the dumps that are no longer needed. If the command has crashed, that was the
    /// last process to end, or its shell, which passes such a status on.
    pub(super) fn settle(&mut self, has_command_crashed: bool) -> Option<EndedDumps> {
        if has_command_crashed && self.crashed.is_empty() {
            self.crashed.extend(self.undecided.take());
        }
        self.undecided.take()
    }

    /// Whether a forked child that has crashed needs this dump.
    pub(super) fn is_inherited_by_a_crash(&self, dump: &PathBuf) -> bool {
        self.crashed.iter().any(|crashed| crashed.inherited.contains(dump))
    }

    /// A message for each dump that stays.
    pub(super) fn messages(&self) -> Vec<String> {
        let mut messages = Vec::new();
        for EndedDumps { target, paths, inherited } in &self.crashed {
            // A dump that has been continued in another is gone.
            for path in
                paths.iter().chain(inherited).filter(|path| target.open(&target.own_path(path)).is_ok())
            {
                messages.push(format!(
                    "process {} has crashed, so its dump is kept for `jitperf stacks CORE` and `jitperf gdb`: {}; \
                     `jitperf clean` removes it",
                    target.pid,
                    printable_path(path)
                ));
            }
        }
        messages
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dumps(pid: u32) -> EndedDumps {
        EndedDumps {
            target: Target::of_or_like_us(pid),
            paths: vec![format!("/jit-{pid}.dump").into()],
            inherited: Vec::new(),
        }
    }

    fn pid_of(dumps: Option<EndedDumps>) -> Option<u32> {
        dumps.map(|dumps| dumps.target.pid)
    }

    #[test]
    fn only_the_latest_crashes_are_kept() {
        const CORE_DUMPED: i32 = 0x80;
        let mut crashes = Crashes::default();
        let mut removed =
            |pid, status| pid_of(crashes.sort_out(dumps(pid), Some(ExitStatus::from_raw(status))));
        assert_eq!([removed(1, 0), removed(2, libc::SIGKILL)], [Some(1), Some(2)]);
        assert_eq!(removed(3, libc::SIGQUIT | CORE_DUMPED), None);
        let later: Vec<_> = (4..12).filter_map(|pid| removed(pid, libc::SIGSEGV)).collect();
        assert_eq!(later, [3]);
    }

    #[test]
    fn on_an_old_kernel_the_commands_status_decides_for_the_last_process() {
        for (has_command_crashed, removed_at_end) in [(true, None), (false, Some(2))] {
            let mut crashes = Crashes::default();
            assert_eq!([1, 2].map(|pid| pid_of(crashes.sort_out(dumps(pid), None))), [None, Some(1)]);
            assert_eq!(pid_of(crashes.settle(has_command_crashed)), removed_at_end);
        }
    }
}
