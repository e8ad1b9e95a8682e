//! What runs when the signal arrives.
//!
//! The handler may start on a signal stack of the program's, with only a kilobyte to spare. So the sample is taken on
//! another stack. The rest of the handler uses little stack, and calls only functions that the loader has bound already.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::mem;
use std::panic::{self, AssertUnwindSafe};

use jitperf_guest::{self as guest, SignalSet, Slot, keeping_errno};
use jitperf_sampler::SIGNAL;
use jitperf_sampler::timer::SIGNAL_VALUE;
use libc::{siginfo_t, ucontext_t};

use super::action::{self, ProgramHandler};
use super::work_stacks::WorkStacks;
use super::{SAMPLE_SIGNAL_SET, mask, senders};
use crate::sampler::timer;

/// The `si_code` of a signal from a perf event. A socket's urgent data and `kill` have other codes.
const POLL_IN: c_int = 1;

/// What has sent a sample's signal.
#[derive(Clone, Copy)]
pub(crate) enum Trigger {
    /// One of the recorder's events, which has copied the registers and the stack itself.
    PerfEvent,
    /// The thread's own timer, which has expired so many more times since it sent the signal.
    Timer { overruns: u32 },
}

/// A thread that a sample has stopped.
#[derive(Clone, Copy)]
pub(crate) struct Interrupted<'a> {
    pub(crate) trigger: Trigger,
    pub(crate) context: &'a ucontext_t,
    /// The thread's `pthread_self`.
    pub(crate) descriptor: u64,
}

/// The work to be done at each sample. It returns `None` if it has found no more to do.
pub(super) type TakeSample = fn(Interrupted<'_>) -> Option<()>;

struct Installed {
    take_sample: TakeSample,
    stacks: WorkStacks,
}

static INSTALLED: Slot<Installed> = Slot::new();

/// The start of a `siginfo_t`, as `kill` and `tgkill` fill it in.
#[repr(C)]
struct SignalInfo {
    number: c_int,
    errno: c_int,
    code: c_int,
    alignment: [usize; 0],
    pid: u32,
    /// A timer has its count of overruns here.
    uid: u32,
    value: usize,
}

impl SignalInfo {
    fn of(info: &mut siginfo_t) -> &mut Self {
        // SAFETY: this struct is the start of that one, and any bytes are a valid value of either.
        unsafe { &mut *std::ptr::from_mut(info).cast() }
    }

    /// Makes it look as if the program had sent the signal to this thread.
    fn pose_as_raised(&mut self) {
        self.code = libc::SI_TKILL;
        self.pid = own_pid();
        // SAFETY: the call takes no argument.
        self.uid = unsafe { libc::syscall(libc::SYS_getuid) } as u32;
    }

    /// `None` if the signal is the program's.
    fn trigger(&self) -> Option<Trigger> {
        match self.code {
            POLL_IN => Some(Trigger::PerfEvent),
            libc::SI_TIMER if self.value == SIGNAL_VALUE => Some(Trigger::Timer { overruns: self.uid }),
            _ => None,
        }
    }
}

/// Allocates what the handler needs. It fails if a sampler is installed already.
pub(super) fn prepare(take_sample: TakeSample) -> Option<()> {
    // This binds `syscall` and `errno`. Doing that in the handler would take kilobytes of stack.
    keeping_errno(guest::thread_id);
    INSTALLED.replace(None, Installed { take_sample, stacks: WorkStacks::new()? }).ok().map(drop)
}

type HandlerFunction = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);

/// The handler that the kernel calls.
pub(super) unsafe extern "C-unwind" fn on_signal(number: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel gives both pointers. Each of our CPUs lets a handler ignore further arguments.
    unsafe {
        let Some(handler) = keeping_errno(|| receive(&mut *info, &mut *context.cast())) else {
            return;
        };
        let interrupted_mask = SignalSet::read(&(*context.cast::<ucontext_t>()).uc_sigmask);
        interrupted_mask.with(handler.mask).make_the_mask();
        mem::transmute::<usize, HandlerFunction>(handler.address)(number, info, context);
    }
}

/// Takes the sample, if the signal is a sample's. Returns the program's handler if that is to run too.
fn receive(whole_info: &mut siginfo_t, context: &mut ucontext_t) -> Option<ProgramHandler> {
    let is_blocked = mask::is_blocked_for_program(context);
    // A sample can be pending only behind a signal of the program's. If it has ended a wait in that signal's place, the
    // program's handler must still run before the wait returns.
    if SignalInfo::of(whole_info).trigger().is_some()
        && SignalSet::read(&context.uc_sigmask).includes(SAMPLE_SIGNAL_SET)
        && let Some(waiting) = take_waiting_signal()
    {
        *whole_info = waiting;
    }
    let info = SignalInfo::of(whole_info);
    if let Some(trigger) = info.trigger() {
        sample(trigger, context);
        // The kernel may have merged a signal of the program's with this one. See `senders`.
        let stands_for_another =
            senders::sample_stands_for_a_signal() || (senders::are_unseen() && !is_blocked);
        if !stands_for_another {
            return None;
        }
        info.pose_as_raised();
    } else if info.code == libc::SI_TKILL && info.pid == own_pid() && !senders::signal_is_new() {
        return None;
    }
    if is_blocked {
        defer(info, context);
        return None;
    }
    action::handler_to_call()
}

/// Takes a signal of the program's that the kernel holds back, and drops any sample that is pending before it.
pub(super) fn take_waiting_signal() -> Option<siginfo_t> {
    let no_time = [0_u64; 2];
    let mut dropped = None;
    loop {
        // SAFETY: zeros are a valid `siginfo_t`.
        let mut info = unsafe { mem::zeroed() };
        let set = SAMPLE_SIGNAL_SET.0;
        // SAFETY: the set has the kernel's size, and the timeout is at least as large as a `timespec`.
        let taken = unsafe {
            libc::syscall(
                libc::SYS_rt_sigtimedwait,
                &raw const set,
                &raw mut info,
                &raw const no_time,
                8_usize,
            )
        };
        if taken < 0 {
            // The kernel may have merged the program's signal with a sample. See `senders`.
            let mut sample = dropped.filter(|_| senders::sample_stands_for_a_signal())?;
            SignalInfo::of(&mut sample).pose_as_raised();
            return Some(sample);
        }
        if SignalInfo::of(&mut info).trigger().is_none() {
            return Some(info);
        }
        dropped = Some(info);
    }
}

fn sample(trigger: Trigger, context: &mut ucontext_t) {
    // The kernel may have chosen this handler just before the process made ready for a sandbox.
    if action::is_given_back() {
        return;
    }
    let Some(Installed { take_sample, stacks }) = INSTALLED.get() else { return };
    stacks.run(&mut || {
        // SAFETY: the call takes no argument.
        let descriptor = unsafe { libc::pthread_self() } as u64;
        let _no_sample = panic::catch_unwind(AssertUnwindSafe(|| {
            take_sample(Interrupted { trigger, context, descriptor });
            if let Trigger::Timer { .. } = trigger {
                timer::restart_interrupted_wait(context);
            }
        }));
    });
}

/// Holds back a signal that the program has blocked. This makes the signal pending again, and has the kernel block it
/// from the handler's return on.
fn defer(info: &SignalInfo, context: &mut ucontext_t) {
    SignalSet::read(&context.uc_sigmask).with(SAMPLE_SIGNAL_SET).write(&mut context.uc_sigmask);
    let thread = guest::thread_id();
    let info_address = std::ptr::from_ref(info);
    // SAFETY: `info` is the start of a whole `siginfo_t`.
    unsafe {
        if info.code == libc::SI_TKILL {
            senders::announce(thread);
            libc::syscall(libc::SYS_rt_tgsigqueueinfo, own_pid(), thread, SIGNAL, info_address);
        } else {
            // This goes to the whole process. Only under its own id may a thread say who has sent a signal.
            libc::syscall(libc::SYS_rt_sigqueueinfo, thread, SIGNAL, info_address);
        }
    }
}

/// Unlike `getpid`, `syscall` is sure to be bound already.
fn own_pid() -> u32 {
    // SAFETY: the call takes no argument.
    unsafe { libc::syscall(libc::SYS_getpid) as u32 }
}
