use std::ffi::c_int;
use std::{mem, ptr};

/// A child that only waits to be killed. The kernel does not say whether a signal was sent to us alone or to our
/// whole process group, as Ctrl-C is. In the second case it reaches this child too.
pub(crate) struct Witness(Option<libc::pid_t>);

impl Witness {
    const SIGNALS: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];

    /// If the system has no room for a process, the witness never sees anything.
    pub(crate) fn start() -> Self {
        // SAFETY: the child makes only async-signal-safe calls, with pointers to live values, and never returns.
        unsafe {
            let parent = libc::getpid();
            let pid = libc::fork();
            if pid == 0 {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                // `pkill jitperf` is not meant for it.
                libc::prctl(libc::PR_SET_NAME, c"signal-witness".as_ptr());
                libc::syscall(libc::SYS_close_range, 0, c_int::MAX, 0);
                let mut blocked = mem::zeroed();
                libc::sigfillset(&mut blocked);
                for signal in Self::SIGNALS {
                    libc::signal(signal, libc::SIG_DFL);
                    libc::sigdelset(&mut blocked, signal);
                }
                while libc::getppid() == parent {
                    libc::sigsuspend(&blocked);
                }
                libc::_exit(0);
            }
            Self((pid > 0).then_some(pid))
        }
    }

    /// The signal that has ended it, if one has. A new witness then takes its place.
    pub(crate) fn testimony(&mut self) -> Option<c_int> {
        let (pid, mut status) = (self.0?, 0);
        // SAFETY: the pointer is to a live integer.
        if unsafe { libc::waitpid(pid, &mut status, libc::WNOHANG) } == 0 {
            return None;
        }
        self.0 = None;
        *self = Self::start();
        libc::WIFSIGNALED(status).then(|| libc::WTERMSIG(status))
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // SAFETY: as long as the first call finds it running, the id is that of our own child.
        unsafe {
            if let Some(pid) = self.0.filter(|&pid| libc::waitpid(pid, ptr::null_mut(), libc::WNOHANG) == 0) {
                libc::kill(pid, libc::SIGKILL);
                libc::waitpid(pid, ptr::null_mut(), 0);
            }
        }
    }
}
