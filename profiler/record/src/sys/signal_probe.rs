//! Tells a signal that was sent to us alone from one that has reached the program too.
//!
//! The kernel does not say whether a signal was sent to a process, to its group as Ctrl-C is, or to all of a service as
//! by systemd. In the last two cases it also reaches this child, which blocks every signal and says which are pending.

use std::ffi::{CStr, c_int};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{mem, ptr};

use super::signals::set_of;

/// The child's name. It lacks "jitperf", so that `pkill jitperf` signals the recorder alone.
const NAME: &CStr = c"signal-witness";
/// The child answers at once, unless somebody has stopped it.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// A child process that blocks every signal, and answers which of them it has got.
pub(crate) struct SignalProbe {
    pub(crate) pid: u32,
    socket: UnixStream,
}

impl SignalProbe {
    /// `own_words` are the addresses of our command line, up to the program's part. The child writes its name there.
    /// So `pkill -f` finds the child if it finds the program, and only then.
    pub(crate) fn start(own_words: Range<usize>) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(LONGEST_WAIT))?;
        // SAFETY: the child makes only async-signal-safe calls, and never returns.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: this is the child, and nothing in it reads the command line again.
            0 => unsafe { serve(theirs.as_raw_fd(), own_words) },
            pid => Ok(Self { pid: pid.cast_unsigned(), socket }),
        }
    }

    /// Whether the child has got this signal since it was last asked. After an error the probe is of no more use.
    pub(crate) fn has_seen(&mut self, signal: c_int) -> io::Result<bool> {
        let mut answer = [0];
        self.socket.write_all(&[signal as u8])?;
        self.socket.read_exact(&mut answer)?;
        Ok(answer != [0])
    }
}

/// Answers until the other end of the socket is closed. Only for a forked child.
unsafe fn serve(socket: RawFd, own_words: Range<usize>) -> ! {
    /// Before Linux 5.9 there is no call that closes a range.
    const USUAL_LIMIT: RawFd = 1024;
    // SAFETY: each pointer is to a live value, and the caller's addresses are of this process's command line.
    unsafe {
        let mut all = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &all, ptr::null_mut());
        libc::prctl(libc::PR_SET_NAME, NAME.as_ptr());
        let words = ptr::with_exposed_provenance_mut::<u8>(own_words.start);
        words.write_bytes(0, own_words.len());
        words.copy_from(NAME.as_ptr().cast(), NAME.count_bytes().min(own_words.len().saturating_sub(1)));

        libc::dup2(socket, 0);
        if libc::syscall(libc::SYS_close_range, 1, c_int::MAX, 0) != 0 {
            for descriptor in 1..USUAL_LIMIT.max(socket + 1) {
                libc::close(descriptor);
            }
        }
        let mut signal = 0u8;
        while libc::read(0, (&raw mut signal).cast(), 1) == 1 {
            let at_once: libc::timespec = mem::zeroed();
            let answer =
                u8::from(libc::sigtimedwait(&set_of(&[signal.into()]), ptr::null_mut(), &at_once) > 0);
            libc::write(0, (&raw const answer).cast(), 1);
        }
        libc::_exit(0)
    }
}

impl Drop for SignalProbe {
    fn drop(&mut self) {
        let pid = self.pid.cast_signed();
        // SAFETY: as long as the first call finds it running, the id is that of our own child.
        unsafe {
            if libc::waitpid(pid, ptr::null_mut(), libc::WNOHANG) == 0 {
                libc::kill(pid, libc::SIGKILL);
                libc::waitpid(pid, ptr::null_mut(), 0);
            }
        }
    }
}
