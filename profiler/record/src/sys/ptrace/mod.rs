//! Stops threads at their signals. The thread of ours that has seized a thread makes all requests for it, and its end
//! detaches from all its tracees.

#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
#[cfg_attr(not(target_arch = "x86_64"), path = "other_cpus/mod.rs")]
pub(crate) mod cpu;
mod remote_calls;

use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;
use std::{io, mem, ptr};

use jitperf_sampler::timer::SIGNAL_VALUE;
use jitperf_target::procfs;

pub(crate) use self::remote_calls::{RemoteCalls, repeat_exec};

/// The signal by which a perf event stops a traced thread. Like the timers', it is ignored by default, in case one is
/// under way when we are killed. But no program sends this one to a single thread, where a pending sample would swallow
/// it. It would not do for timers, which outlast us if we are killed, since some servers shut down when they get it.
pub(crate) const PERF_SIGNAL: i32 = libc::SIGWINCH;

/// The timers' signal, in a thread's mask.
pub(crate) const SIGNAL_BIT: u64 = 1 << (jitperf_sampler::SIGNAL - 1);

/// What we send to our own tracing thread. The wrapper leaves this signal alone.
const WAKE_UP: i32 = libc::SIGTRAP;

/// Only the stops of the calling thread's tracees are waited for.
const OWN_TRACEES: i32 = libc::__WALL | libc::__WNOTHREAD;

/// Why a traced thread has stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    /// A perf event has sent it [`PERF_SIGNAL`].
    PerfSample,
    /// One of our timers has expired, and so many more times since it sent its signal.
    Tick {
        overruns: u32,
    },
    /// Any other signal, which it is to get.
    Signal {
        number: i32,
        is_for_one_thread: bool,
    },
    /// Its process has been stopped.
    Suspended,
    /// It is new, its process goes on again, or [`interrupt`] has stopped it.
    Paused,
    /// It has started a thread or a child.
    Cloned,
    /// It is at the start or at the end of a system call.
    InCall,
    /// It has called `exec`, which gives a thread the id of its process.
    Executed {
        former_tid: u32,
    },
    Ended,
}

/// What is traced.
#[derive(Clone, Copy)]
pub(crate) enum Following {
    OneThread,
    /// The threads that it starts too, but no child processes.
    NewThreads,
    Descendants,
}

impl Following {
    fn options(self) -> usize {
        let others = match self {
            Self::OneThread => 0,
            Self::NewThreads => libc::PTRACE_O_TRACECLONE,
            Self::Descendants => {
                libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK
            }
        };
        (libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACESYSGOOD | others) as usize
    }
}

fn request(request: libc::c_long, thread: u32, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: where a request takes a pointer, the caller in this module gives a valid one.
    let result = unsafe { libc::syscall(libc::SYS_ptrace, request, thread, address, data) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Starts to trace the thread, which runs on and notices nothing.
pub(crate) fn seize(thread: u32, following: Following) -> io::Result<()> {
    request(libc::PTRACE_SEIZE as _, thread, 0, following.options())
}

/// Changes what is traced beside a thread that is stopped.
pub(crate) fn follow(thread: u32, following: Following) {
    let _fails_if_it_has_ended = request(libc::PTRACE_SETOPTIONS as _, thread, 0, following.options());
}

/// Makes the thread pause. This ends a system call that it is in as a signal would.
pub(crate) fn interrupt(thread: u32) {
    let _fails_if_it_has_ended = request(libc::PTRACE_INTERRUPT as _, thread, 0, 0);
}

/// Waits for a stop. `None` if nothing is traced, or after [`wake`].
pub(crate) fn wait() -> Option<(u32, Stop)> {
    next_stop(libc::P_ALL, 0, 0)
}

/// Returns a stop that a thread is in already, without waiting.
pub(crate) fn poll() -> Option<(u32, Stop)> {
    next_stop(libc::P_ALL, 0, libc::WNOHANG)
}

/// As [`poll`], for one thread.
pub(crate) fn poll_thread(thread: u32) -> Option<Stop> {
    next_stop(libc::P_PID, thread, libc::WNOHANG).map(|(_, stop)| stop)
}

/// Waits for the next stop of one thread, also after a [`wake`]. `None` if the thread dies or is not traced.
pub(crate) fn wait_for_thread(tid: u32) -> Option<Stop> {
    loop {
        if let Some((_, stop)) = next_stop(libc::P_PID, tid, 0) {
            return Some(stop);
        }
        // We have been woken. The death of a process's first thread is not reported until we have collected the others.
        let is_in_our_hands = io::Error::last_os_error().raw_os_error() == Some(libc::EINTR);
        if !is_in_our_hands || procfs::program_unless_ending(tid).is_none() {
            return None;
        }
    }
}

/// Whether the calling thread traces any thread, stopped or not.
pub(crate) fn has_tracees() -> bool {
    let options = OWN_TRACEES | libc::WEXITED | libc::WSTOPPED | libc::WNOWAIT | libc::WNOHANG;
    // SAFETY: zeros are a valid `siginfo_t`, and the pointer is valid for the call.
    unsafe { libc::waitid(libc::P_ALL, 0, &mut mem::zeroed(), options) == 0 }
}

fn next_stop(kind: libc::idtype_t, id: u32, options: i32) -> Option<(u32, Stop)> {
    const EVENT_STOP: i32 = 128;
    const IN_CALL: i32 = libc::SIGTRAP | 0x80;
    // While a stop is not collected, its signal is still delivered if we are killed.
    let options = options | OWN_TRACEES | libc::WEXITED | libc::WSTOPPED | libc::WNOWAIT;
    // SAFETY: zeros are a valid `siginfo_t`, and the pointer is valid for the call.
    let (thread, code, status) = unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        if libc::waitid(kind, id, &mut info, options) != 0 || info.si_pid() == 0 {
            return None;
        }
        (info.si_pid().cast_unsigned(), info.si_code, info.si_status())
    };
    if code != libc::CLD_TRAPPED {
        return Some((thread, Stop::Ended));
    }
    // The upper bits hold the ptrace event, if there is one, and the lower byte holds the signal.
    let stop = match (status >> 8, status & 0xff) {
        (0, IN_CALL) => Stop::InCall,
        (0, number) => signal_stop(thread, number),
        (EVENT_STOP, libc::SIGTRAP) => Stop::Paused,
        (EVENT_STOP, _) => Stop::Suspended,
        (libc::PTRACE_EVENT_CLONE | libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK, _) => Stop::Cloned,
        // The only other event that we ask for is an `exec`.
        _ => {
            // After a change of id, no request is taken until the stop is collected.
            collect(thread);
            Stop::Executed { former_tid: event_message(thread).unwrap_or(0) }
        }
    };
    Some((thread, stop))
}

/// The id of the thread or the child that a thread in a [`Stop::Cloned`] has started.
pub(crate) fn new_task(thread: u32) -> Option<u32> {
    event_message(thread)
}

fn event_message(thread: u32) -> Option<u32> {
    let mut message: libc::c_ulong = 0;
    request(libc::PTRACE_GETEVENTMSG as _, thread, 0, (&raw mut message).expose_provenance()).ok()?;
    Some(message as u32)
}

fn signal_stop(thread: u32, number: i32) -> Stop {
    const POLL_IN: i32 = 1;
    // SAFETY: zeros are a valid `siginfo_t`. A timer's has its overruns where that of `kill` has the user.
    unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        let _ = request(libc::PTRACE_GETSIGINFO as _, thread, 0, (&raw mut info).expose_provenance());
        match (number, info.si_code) {
            (PERF_SIGNAL, POLL_IN) => Stop::PerfSample,
            (jitperf_sampler::SIGNAL, libc::SI_TIMER) if info.si_value().sival_ptr.addr() == SIGNAL_VALUE => {
                Stop::Tick { overruns: info.si_uid() }
            }
            (_, code) => Stop::Signal { number, is_for_one_thread: code == libc::SI_TKILL },
        }
    }
}

fn collect(thread: u32) {
    // SAFETY: the status is not wanted.
    unsafe { libc::waitpid(thread.cast_signed(), ptr::null_mut(), OWN_TRACEES | libc::WNOHANG) };
}

/// Lets the thread do what it would have done untraced. After an `exec`, it is no longer traced.
pub(crate) fn release(thread: u32, stop: Stop) {
    resume(thread, stop, libc::PTRACE_CONT as _);
}

/// As [`release`], but the thread also stops at the next start or end of a system call.
pub(crate) fn release_until_call(thread: u32, stop: Stop) {
    resume(thread, stop, libc::PTRACE_SYSCALL as _);
}

/// As [`release`], but the thread is no longer traced.
pub(crate) fn release_for_good(thread: u32, stop: Stop) {
    match stop {
        // The thread stays stopped with the rest of its process.
        Stop::Suspended => detach(thread),
        _ => resume(thread, stop, libc::PTRACE_DETACH as _),
    }
}

fn resume(thread: u32, stop: Stop, how: libc::c_long) {
    // A sample's signal comes only when a call has run to its end.
    if stop == Stop::Paused {
        cpu::repeat_short_fill(thread);
    }
    // A request fails only if the thread has been killed meanwhile.
    let _ = match stop {
        Stop::PerfSample | Stop::Tick { .. } | Stop::Paused => {
            cpu::restart_interrupted_call(thread, cpu::Restarting::AnyWait);
            request(how, thread, 0, 0)
        }
        Stop::Signal { number, .. } => {
            // A traced thread is woken even by a signal that it ignores.
            cpu::restart_interrupted_call(thread, cpu::Restarting::EndlessWait);
            request(how, thread, 0, number as usize)
        }
        Stop::Cloned | Stop::InCall => request(how, thread, 0, 0),
        Stop::Suspended => request(libc::PTRACE_LISTEN as _, thread, 0, 0),
        Stop::Executed { .. } => return detach(thread),
        // Only now does its parent hear of it.
        Stop::Ended => return collect(thread),
    };
}

/// Stops tracing a thread that is stopped for no signal.
pub(crate) fn detach(thread: u32) {
    let _fails_if_it_has_ended = request(libc::PTRACE_DETACH as _, thread, 0, 0);
}

/// The general registers of a stopped thread. Their number and their order depend on the thread's CPU.
pub(crate) fn general_registers(thread: u32) -> Option<Vec<u8>> {
    const ROOM: usize = 512;
    let mut bytes = vec![0u8; ROOM];
    let mut buffer = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let set = libc::NT_PRSTATUS as usize;
    request(libc::PTRACE_GETREGSET as _, thread, set, (&raw mut buffer).expose_provenance()).ok()?;
    bytes.truncate(buffer.iov_len);
    Some(bytes)
}

/// The signals that a stopped thread blocks.
pub(crate) fn mask(thread: u32) -> Option<u64> {
    const GETSIGMASK: libc::c_long = 0x420a;
    let mut mask = 0u64;
    request(GETSIGMASK, thread, size_of::<u64>(), (&raw mut mask).expose_provenance()).ok()?;
    Some(mask)
}

pub(crate) fn set_mask(thread: u32, mask: u64) -> Option<()> {
    const SETSIGMASK: libc::c_long = 0x420b;
    request(SETSIGMASK, thread, size_of::<u64>(), (&raw const mask).expose_provenance()).ok()
}

extern "C" fn do_nothing(_: i32) {}

fn set_handler(signal: i32, handler: usize) {
    // SAFETY: zeros are a valid action, and each handler of this module is safe anywhere.
    unsafe {
        libc::sigaction(signal, &libc::sigaction { sa_sigaction: handler, ..mem::zeroed() }, ptr::null_mut())
    };
}

/// Makes [`wake`] work.
pub(crate) fn prepare() {
    set_handler(WAKE_UP, do_nothing as *const () as usize);
}

/// Makes us ignore Ctrl-Z, which would stop the traced threads with us.
pub(crate) fn ignore_job_control() {
    set_handler(libc::SIGTSTP, do_nothing as *const () as usize);
    set_handler(libc::SIGTTOU, libc::SIG_IGN);
}

/// Ends the [`wait`] that `thread` is in, if any.
pub(crate) fn wake<T>(thread: &JoinHandle<T>) {
    // SAFETY: the handle keeps the thread's id valid.
    unsafe { libc::pthread_kill(thread.as_pthread_t() as _, WAKE_UP) };
}
