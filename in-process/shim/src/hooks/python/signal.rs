//! Shares the signal with the program. The kernel always calls our handler, which passes on what is not a sample.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering::SeqCst};
use std::{mem, panic, ptr};

use jitperf_cpython::SIGNAL;
use jitperf_guest::{self as guest, keeping_errno};
use libc::{SA_ONSTACK, SA_RESETHAND, SA_RESTART, SA_SIGINFO, SIG_DFL, SIG_IGN, siginfo_t};

use super::exports::SIGACTION;
use crate::sys::cpu;

/// The code of a signal from a perf event. A socket's urgent data and `kill` have others.
const POLL_IN: c_int = 1;

static IS_HANDLED: AtomicBool = AtomicBool::new(false);
/// The program's action. The kernel keeps its mask.
static HANDLER: AtomicUsize = AtomicUsize::new(SIG_DFL);
static FLAGS: AtomicI32 = AtomicI32::new(0);

pub(super) fn is_handled() -> bool {
    // The child of a `vfork` has actions of its own, and its parent's variables.
    IS_HANDLED.load(SeqCst) && !guest::is_vfork_child()
}

pub(super) fn handle() -> Option<()> {
    exchange(Some(in_kernel(None)?))?;
    IS_HANDLED.store(true, SeqCst);
    Some(())
}

fn in_kernel(new: Option<&libc::sigaction>) -> Option<libc::sigaction> {
    // SAFETY: zeros are a valid action, and the pointers are null or valid for the call.
    unsafe {
        let mut old = mem::zeroed();
        (SIGACTION.get()(SIGNAL, new.map_or(ptr::null(), ptr::from_ref), &mut old) == 0).then_some(old)
    }
}

/// Does what `sigaction` would seem to do without us.
pub(super) fn exchange(new: Option<libc::sigaction>) -> Option<libc::sigaction> {
    let (handler, flags) = (HANDLER.load(SeqCst), FLAGS.load(SeqCst));
    let ours = new.map(|theirs| {
        FLAGS.store(theirs.sa_flags, SeqCst);
        HANDLER.store(theirs.sa_sigaction, SeqCst);
        let is_ignored = [SIG_DFL, SIG_IGN].contains(&theirs.sa_sigaction);
        let flags = if is_ignored { SA_RESTART | SA_ONSTACK } else { theirs.sa_flags & !SA_RESETHAND };
        libc::sigaction {
            sa_sigaction: on_signal as *const () as usize,
            sa_flags: flags | SA_SIGINFO,
            ..theirs
        }
    });
    Some(libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..in_kernel(ours.as_ref())? })
}

unsafe extern "C" fn on_signal(number: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel gives both pointers. Each of our CPUs lets a handler ignore further arguments.
    unsafe {
        if (*info).si_code == POLL_IN {
            let (place, thread) = (cpu::interrupted_at(&*context.cast()), libc::pthread_self() as u64);
            return keeping_errno(|| drop(panic::catch_unwind(|| super::sample(place, thread))));
        }
        let is_once = FLAGS.load(SeqCst) & SA_RESETHAND != 0;
        let handler = if is_once { HANDLER.swap(SIG_DFL, SeqCst) } else { HANDLER.load(SeqCst) };
        if ![SIG_DFL, SIG_IGN].contains(&handler) {
            let handler =
                mem::transmute::<usize, unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void)>(handler);
            handler(number, info, context);
        }
    }
}
