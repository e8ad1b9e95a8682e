//! Takes signals from a descriptor, and gives a command the signal state that it would have had without us.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{mem, ptr};

/// Rust's runtime ignores SIGPIPE before `main`, and gives every child the default. Services of systemd's ignore it.
static WAS_PIPE_IGNORED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn note_pipe() {
        WAS_PIPE_IGNORED.store(is_ignored(libc::SIGPIPE), Relaxed);
    }
    note_pipe
};

/// A signal that has come.
#[derive(Clone, Copy)]
pub(crate) struct CaughtSignal {
    pub(crate) number: c_int,
    /// The process that has sent it, if one has and it is in our pid namespace.
    pub(crate) sender: Option<u32>,
    /// Whether the kernel has sent it by itself, as for a key on the terminal.
    pub(crate) is_from_kernel: bool,
    /// The value that came with it from `sigqueue`.
    value: Option<usize>,
}

impl CaughtSignal {
    pub(crate) fn send_to(self, pid: u32) -> io::Result<()> {
        // SAFETY: neither call takes a pointer that is followed.
        let result = unsafe {
            match self.value.map(ptr::without_provenance_mut) {
                Some(sival_ptr) => libc::sigqueue(pid.cast_signed(), self.number, libc::sigval { sival_ptr }),
                None => libc::kill(pid.cast_signed(), self.number),
            }
        };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}

/// While this lives, its signals arrive on a descriptor instead of acting. Make it before any thread.
pub(crate) struct Signals {
    queue: File,
    earlier_mask: libc::sigset_t,
    was_child_ignored: bool,
}

impl Signals {
    /// Every signal that can be caught, apart from those by which a CPU tells of a fault.
    pub(crate) fn all() -> Vec<c_int> {
        use libc::{SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGSTOP, SIGSYS, SIGTRAP};
        let left_alone = [SIGKILL, SIGSTOP, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS];
        let numbers = (1..=SIGSYS).chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
        numbers.filter(|number| !left_alone.contains(number)).collect()
    }

    pub(crate) fn catch(numbers: &[c_int]) -> io::Result<Self> {
        let set = set_of(numbers);
        let was_child_ignored = is_ignored(libc::SIGCHLD);
        // SAFETY: each pointer is to a live set, and the descriptor is new.
        unsafe {
            let descriptor = libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK);
            if descriptor < 0 {
                return Err(io::Error::last_os_error());
            }
            // While it is ignored, the kernel throws a child's exit status away.
            if was_child_ignored {
                libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            }
            let earlier_mask = change_mask(libc::SIG_BLOCK, &set);
            Ok(Self { queue: File::from_raw_fd(descriptor), earlier_mask, was_child_ignored })
        }
    }

    /// Makes `command` start with the signals blocked and ignored that were so when we started.
    pub(crate) fn exempt(&self, command: &mut Command) {
        let mask = self.earlier_mask;
        let ignored =
            [(libc::SIGCHLD, self.was_child_ignored), (libc::SIGPIPE, WAS_PIPE_IGNORED.load(Relaxed))];
        // SAFETY: setting a mask and ignoring a signal are async-signal-safe.
        unsafe {
            command.pre_exec(move || {
                for (number, was_ignored) in ignored {
                    if was_ignored {
                        libc::signal(number, libc::SIG_IGN);
                    }
                }
                change_mask(libc::SIG_SETMASK, &mask);
                Ok(())
            });
        }
    }

    /// The next signal, if one has come.
    pub(crate) fn take(&self) -> Option<CaughtSignal> {
        let mut bytes = [0u8; size_of::<libc::signalfd_siginfo>()];
        (&self.queue).read_exact(&mut bytes).ok()?;
        // SAFETY: the struct is made of integers.
        let info: libc::signalfd_siginfo = unsafe { mem::transmute(bytes) };
        Some(CaughtSignal {
            number: info.ssi_signo.cast_signed(),
            sender: Some(info.ssi_pid).filter(|&pid| pid != 0 && info.ssi_code <= libc::SI_USER),
            is_from_kernel: info.ssi_code == libc::SI_KERNEL,
            value: (info.ssi_code == libc::SI_QUEUE).then_some(info.ssi_ptr as usize),
        })
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        while self.take().is_some() {}
        change_mask(libc::SIG_SETMASK, &self.earlier_mask);
    }
}

/// Runs `work` with all signals blocked. A thread that `work` starts keeps them blocked, so it takes no signal that
/// is meant for a [`Wrapper`](crate::Wrapper) that is made later.
pub fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    let earlier = change_mask(libc::SIG_BLOCK, &set_of(&Signals::all()));
    let result = work();
    change_mask(libc::SIG_SETMASK, &earlier);
    result
}

/// Unblocks these signals in the calling thread. They then act on this process, and do not go on to the program.
pub fn unblock_signals(numbers: &[c_int]) {
    change_mask(libc::SIG_UNBLOCK, &set_of(numbers));
}

pub(crate) fn is_ignored(number: c_int) -> bool {
    // SAFETY: zeros are a valid action, and the pointer is to a live one.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(number, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// The set of these signals. This function is async-signal-safe.
pub(super) fn set_of(numbers: &[c_int]) -> libc::sigset_t {
    // SAFETY: zeros are the empty set, and the pointer is to a live one.
    unsafe {
        let mut set = mem::zeroed();
        for &number in numbers {
            libc::sigaddset(&mut set, number);
        }
        set
    }
}

/// Changes the calling thread's mask, and returns the earlier mask.
fn change_mask(how: c_int, set: &libc::sigset_t) -> libc::sigset_t {
    let mut earlier = set_of(&[]);
    // SAFETY: the pointers are to live sets.
    unsafe { libc::pthread_sigmask(how, set, &mut earlier) };
    earlier
}
