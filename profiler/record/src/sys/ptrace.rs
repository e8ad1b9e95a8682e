//! Stops threads at their signals. Only one thread of ours may trace, and its end detaches from all tracees.

use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;
use std::{io, mem, ptr};

/// The signal by which a sample stops a traced thread. Like the preload library's, it is ignored by default, in case
/// one is under way when we are killed. But no program sends this one to a single thread, where a pending sample would
/// swallow it.
pub(crate) const SIGNAL: i32 = libc::SIGWINCH;

/// What we send to our own tracing thread.
const INTERRUPTION: i32 = libc::SIGURG;

/// Why a traced thread has stopped.
pub(crate) enum Stop {
    /// A perf event has sent it our signal.
    Sample,
    /// Any other signal, which it is to get.
    Signal(i32),
    /// Its process has been stopped.
    Suspended,
    /// Its process goes on again.
    Resumed,
    /// It has called `exec`, which gives a thread the id of its process.
    Executed {
        former_tid: u32,
    },
    Ended,
}

fn request(request: libc::c_long, thread: u32, data: usize) -> io::Result<()> {
    // SAFETY: where a request takes a pointer, the caller in this file gives a valid one.
    let result = unsafe { libc::syscall(libc::SYS_ptrace, request, thread, 0usize, data) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Starts to trace the thread, which runs on and notices nothing.
pub(crate) fn seize(thread: u32) -> io::Result<()> {
    request(libc::PTRACE_SEIZE as _, thread, libc::PTRACE_O_TRACEEXEC as usize)
}

/// Waits for a stop. `None` if nothing is traced, or after [`interrupt`].
pub(crate) fn wait() -> Option<(u32, Stop)> {
    next_stop(0)
}

/// Returns a stop that a thread is in already, without waiting.
pub(crate) fn poll() -> Option<(u32, Stop)> {
    next_stop(libc::WNOHANG)
}

fn next_stop(options: i32) -> Option<(u32, Stop)> {
    const POLL_IN: i32 = 1;
    const EVENT_STOP: i32 = 128;
    let ours = libc::__WALL | libc::__WNOTHREAD;
    // SAFETY: zeros are a valid `siginfo_t`, and each pointer is valid for its call.
    unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        // While a stop is not collected, its signal is still delivered if we are killed.
        let options = options | ours | libc::WEXITED | libc::WSTOPPED | libc::WNOWAIT;
        if libc::waitid(libc::P_ALL, 0, &mut info, options) != 0 || info.si_pid() == 0 {
            return None;
        }
        let (thread, status) = (info.si_pid() as u32, info.si_status());
        if info.si_code != libc::CLD_TRAPPED {
            // Only now does its parent hear of it.
            libc::waitpid(thread as i32, ptr::null_mut(), ours | libc::WNOHANG);
            return Some((thread, Stop::Ended));
        }
        // The upper bits hold the ptrace event, if there is one, and the lower byte holds the signal.
        let stop = match (status >> 8, status & 0xff) {
            (0, SIGNAL) => {
                let _ = request(libc::PTRACE_GETSIGINFO as _, thread, (&raw mut info).expose_provenance());
                if info.si_code == POLL_IN { Stop::Sample } else { Stop::Signal(SIGNAL) }
            }
            (0, signal) => Stop::Signal(signal),
            (EVENT_STOP, libc::SIGTRAP) => Stop::Resumed,
            (EVENT_STOP, _) => Stop::Suspended,
            // The only other event that we ask for is an `exec`.
            _ => {
                // After a change of id, no request is taken until the stop is collected.
                libc::waitpid(thread as i32, ptr::null_mut(), ours | libc::WNOHANG);
                let mut former: libc::c_ulong = 0;
                let _ = request(libc::PTRACE_GETEVENTMSG as _, thread, (&raw mut former).expose_provenance());
                Stop::Executed { former_tid: former as u32 }
            }
        };
        Some((thread, stop))
    }
}

/// Lets the thread do what it would have done untraced.
pub(crate) fn release(thread: u32, stop: &Stop) {
    // A request fails only if the thread has been killed meanwhile.
    let _ = match *stop {
        Stop::Sample => {
            restart_interrupted_call(thread);
            request(libc::PTRACE_CONT as _, thread, 0)
        }
        Stop::Resumed => request(libc::PTRACE_CONT as _, thread, 0),
        Stop::Signal(signal) => request(libc::PTRACE_CONT as _, thread, signal as usize),
        Stop::Suspended => request(libc::PTRACE_LISTEN as _, thread, 0),
        Stop::Executed { .. } => request(libc::PTRACE_DETACH as _, thread, 0),
        Stop::Ended => Ok(()),
    };
}

/// A sample that has come while the signal was blocked ends the next wait that lets it in. The kernel starts most such
/// calls again when no handler runs, but not `epoll_pwait`. It has not waited yet, so its timeout still holds.
#[cfg(target_arch = "x86_64")]
fn restart_interrupted_call(thread: u32) {
    /// Restarts the call, unless a handler of the program's runs first.
    const ERESTARTNOHAND: i64 = 514;
    // SAFETY: zeros are valid registers.
    let mut registers: libc::user_regs_struct = unsafe { mem::zeroed() };
    let is_read =
        request(libc::PTRACE_GETREGS as _, thread, (&raw mut registers).expose_provenance()).is_ok();
    let is_in_wait =
        [libc::SYS_epoll_pwait, libc::SYS_epoll_pwait2].contains(&registers.orig_rax.cast_signed());
    if is_read && is_in_wait && registers.rax.cast_signed() == -i64::from(libc::EINTR) {
        registers.rax = (-ERESTARTNOHAND).cast_unsigned();
        let _ = request(libc::PTRACE_SETREGS as _, thread, (&raw mut registers).expose_provenance());
    }
}

/// On other CPUs the call cannot be restarted, since its result has overwritten its first argument.
#[cfg(not(target_arch = "x86_64"))]
fn restart_interrupted_call(_: u32) {}

/// Makes [`interrupt`] work. It also makes us ignore Ctrl-Z, which would stop the traced threads with us.
pub(crate) fn prepare() {
    extern "C" fn do_nothing(_: i32) {}
    for signal in [INTERRUPTION, libc::SIGTSTP, libc::SIGTTOU] {
        // SAFETY: zeros are a valid action, and the handler is safe anywhere.
        unsafe {
            let handler =
                if signal == libc::SIGTTOU { libc::SIG_IGN } else { do_nothing as *const () as usize };
            libc::sigaction(
                signal,
                &libc::sigaction { sa_sigaction: handler, ..mem::zeroed() },
                ptr::null_mut(),
            );
        }
    }
}

/// Ends the [`wait`] that `thread` is in, if any.
pub(crate) fn interrupt<T>(thread: &JoinHandle<T>) {
    // SAFETY: the handle keeps the thread's id valid.
    unsafe { libc::pthread_kill(thread.as_pthread_t() as _, INTERRUPTION) };
}
