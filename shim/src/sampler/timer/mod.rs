//! Gives each thread a timer on its own CPU clock, if the recorder asks for that. [`jitperf_sampler::timer`] has the idea.
//!
//! This file follows the process. `thread` has one thread's timer, `table` the ids of all timers, and `mappings` makes
//! up for the kernel's records where there is no perf.
#![allow(unsafe_code)]

mod io_uring;
mod mappings;
mod safety;
mod table;
mod thread;

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use jitperf_guest::{self as guest, Slot, undisturbed};
use jitperf_sampler::timer::{News, Notice, SETTINGS_VARIABLE, TimerSettings};
use jitperf_sampler::{Lanes, MAILBOX_VARIABLE};

pub(super) use self::io_uring::restart_interrupted_wait;
pub(super) use self::mappings::find_libc;
pub(crate) use self::mappings::send_if_needed as send_mappings_if_needed;
pub(super) use self::thread::ThreadTimer;
use super::Mailbox;
use super::signal::{self, ThreadSignalState};
use crate::guard::as_guest;
use crate::settings::Hook;

static TIMERS: Slot<Timers> = Slot::new();
/// The process whose threads get timers, or 0 once none may. A child that `fork` has not made finds another pid here.
static PID: AtomicU32 = AtomicU32::new(0);

/// What all timers of the process have in common.
struct Timers {
    settings: TimerSettings,
    lanes: Lanes<'static>,
}

unsafe extern "C" {
    /// What `pthread_atfork` calls. That function needs a symbol from C's start-up files, which we are linked without.
    fn __register_atfork(
        before: Option<extern "C" fn()>,
        in_parent: Option<extern "C" fn()>,
        in_child: Option<extern "C" fn()>,
        library: *mut c_void,
    ) -> c_int;
}

/// Starts the first timer, if the recorder wants timers. Only the first call does anything.
///
/// The library's constructor calls this. So does the hook on `pthread_create`, for the constructors that run earlier.
#[inline]
pub(crate) fn start_in_process() {
    static IS_TRIED: AtomicBool = AtomicBool::new(false);
    if IS_TRIED.swap(true, Relaxed) {
        return;
    }
    if let Some(settings) = guest::variable(SETTINGS_VARIABLE) {
        as_guest(|| start_first_timer(TimerSettings::parse(settings.to_str()?)?));
        signal::unblock_in_kernel();
    }
}

#[cold]
fn start_first_timer(settings: TimerSettings) -> Option<()> {
    if !Hook::Timer.is_on() {
        return None;
    }
    if let Some(obstacle) = safety::obstacle(&settings) {
        Hook::Timer.debug(format_args!("started no timer, because {obstacle}"));
        return None;
    }
    let lanes = super::connect(&Mailbox::open(&guest::variable(MAILBOX_VARIABLE)?)?)?;
    TIMERS.replace(None, Timers { settings, lanes }).ok()?;
    PID.store(std::process::id(), Relaxed);
    if settings.shields_calls {
        signal::raise_shield();
    }
    // SAFETY: the function is safe in the child of any fork, and the library is never unloaded.
    unsafe { __register_atfork(None, None, Some(start_in_child), ptr::null_mut()) };

    let name = thread::name();
    let news = News::ProgramStarted { parent: std::os::unix::process::parent_id(), name: &name };
    ThreadSignalState::current()?.timer.start(news)
}

/// A child has no timer, and only the thread that has called `fork`.
extern "C" fn start_in_child() {
    let parent = PID.swap(0, Relaxed);
    if parent == 0 {
        return;
    }
    undisturbed(|| {
        table::forget_all();
        let Some(state) = ThreadSignalState::current() else { return };
        state.timer.forget();
        // In a new pid namespace, the child's ids would mean other processes to the recorder.
        let has_new_namespace = std::os::unix::process::parent_id() == 0;
        if !has_new_namespace {
            PID.store(std::process::id(), Relaxed);
            state.timer.start(News::Forked { parent });
        }
    });
}

/// Deletes all timers for good.
pub(super) fn retire() {
    undisturbed(|| {
        if of_this_process().is_some() {
            mappings::send_if_needed();
            notify(News::Retired);
            PID.store(0, Relaxed);
            table::delete_all();
        }
    });
}

/// Whether this process, or the process that it is a raw fork of, has timers. It makes no system call.
pub(super) fn are_running() -> bool {
    PID.load(Relaxed) != 0
}

fn of_this_process() -> Option<&'static Timers> {
    TIMERS.get().filter(|_| are_running() && PID.load(Relaxed) == std::process::id())
}

/// The way to the recorder, if this process has timers and the recorder has no records from the kernel.
pub(super) fn lanes_without_perf() -> Option<Lanes<'static>> {
    of_this_process().filter(|timers| timers.settings.sends_mappings).map(|timers| timers.lanes)
}

/// Tells the recorder of something that has happened in this thread, if the process has timers.
pub(super) fn notify(news: News<'_>) -> Option<()> {
    let lanes = of_this_process()?.lanes;
    let notice =
        Notice { pid: PID.load(Relaxed), tid: guest::thread_id(), time: jitperf_sampler::now(), news };
    notice.send(&mut lanes.take(notice.tid, notice.time)?)
}
