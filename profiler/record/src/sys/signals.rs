use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{mem, ptr};

/// While this lives, requests to stop and the end of a child arrive on a descriptor instead of acting.
pub(crate) struct Signals {
    queue: File,
    earlier_mask: libc::sigset_t,
}

impl Signals {
    pub(crate) fn catch() -> io::Result<Self> {
        // SAFETY: all zeros is valid for these C structs, each pointer is to a live one, and the descriptor
        // is new.
        unsafe {
            let (mut set, mut earlier_mask, mut hangup) = mem::zeroed::<(_, _, libc::sigaction)>();
            libc::sigemptyset(&mut set);
            // SIGXFSZ is caught so that a file size limit is an error like a full disk.
            // SIGQUIT from the terminal is for the program: a JVM prints its threads, and runs on.
            for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGCHLD, libc::SIGXFSZ, libc::SIGQUIT] {
                libc::sigaddset(&mut set, signal);
            }
            libc::sigaction(libc::SIGHUP, ptr::null(), &mut hangup);
            if hangup.sa_sigaction != libc::SIG_IGN {
                libc::sigaddset(&mut set, libc::SIGHUP);
            }
            let fd = libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK);
            if fd < 0 {
                return Err(io::Error::last_os_error());
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, &mut earlier_mask);
            Ok(Self { queue: File::from_raw_fd(fd), earlier_mask })
        }
    }

    /// Makes `command` start with the signal mask that it would have had without us.
    pub(crate) fn exempt(&self, command: &mut Command) {
        let mask = self.earlier_mask;
        let restore = move || {
            set_mask(&mask);
            Ok(())
        };
        // SAFETY: setting the mask is async-signal-safe.
        unsafe { command.pre_exec(restore) };
    }

    /// Empties the queue, and says whether it held a request to stop.
    pub(crate) fn interrupted(&self) -> bool {
        let mut interrupted = false;
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        while (&self.queue).read_exact(&mut info).is_ok() {
            let signal = i32::from_ne_bytes([info[0], info[1], info[2], info[3]]);
            interrupted |= matches!(signal, libc::SIGINT | libc::SIGTERM | libc::SIGHUP);
        }
        interrupted
    }
}

fn set_mask(mask: &libc::sigset_t) {
    // SAFETY: the pointer is to a live set.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, mask, ptr::null_mut()) };
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        self.interrupted();
        set_mask(&self.earlier_mask);
    }
}
