//! Takes the process's share of each sample of `jitperf record`. Nothing here knows a language.
//!
//! A [`signal`] reaches the sampled thread, from its own [`timer`] or from one of the recorder's perf events. For a
//! timer, the handler copies the registers and the stack. For both, it has a walker read the interpreted frames. All
//! goes to the recorder's [`Mailbox`]. A fork inherits the handler and the mailbox.
//!
//! A runtime calls [`start`] when it has found its interpreter. If a process has several, only one is sampled.

mod interpreter;
mod mailbox;
mod other_threads;
mod own_stack;
mod signal;
pub(crate) mod timer;

use std::ffi::OsString;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use jitperf_guest::{self as guest, Slot};
use jitperf_sampler::{
    LONGEST_STACK, Lane, Lanes, MAILBOX_VARIABLE, MessageBuilder, SampleMoment, SampledThread, send_stack,
};

use self::interpreter::WALKERS;
pub(crate) use self::interpreter::{Rank, has_its_interpreter, own_space, start};
use self::mailbox::Mailbox;
use self::signal::{Interrupted, ThreadSignalState, Trigger};
pub(crate) use self::signal::{shielded, with_programs_mask};
use crate::settings::Hook;
use crate::sys::cpu;

static LANES: Slot<Lanes<'static>> = Slot::new();

/// Looks up the functions that the hooks hide.
#[inline]
pub(crate) fn find_libc() {
    signal::find_libc();
    timer::find_libc();
}

/// What leads to the recorder's mailbox, if a recorder listens and interpreted frames are wanted.
pub(crate) fn mailbox_address() -> Option<OsString> {
    guest::variable(MAILBOX_VARIABLE).filter(|_| Hook::Sampler.is_on())
}

/// Readies this thread for samples, and every thread that starts from now on, if a recorder listens.
pub(crate) fn prepare_threads() {
    if mailbox_address().is_some() {
        signal::prepare_threads();
    }
}

/// Lets samples reach this thread even if the program has blocked their signal.
///
/// Call this after [`start`], and outside `as_guest`, which blocks all signals and restores the mask.
pub(crate) fn unblock_signal() {
    signal::unblock_in_kernel();
}

/// Gets out of the way of a process that is about to enter a sandbox, which may forbid any call of ours.
pub(crate) fn before_sandbox() {
    timer::retire();
    // The recorder's own signals for an interpreter go on, and must not reach a handler of the program's.
    if WALKERS.get().is_none() {
        signal::give_back();
    }
}

/// Waits for the samples that other threads have begun. Call this after [`before_sandbox`], and with the hooks off.
pub(crate) fn finish_samples() {
    // A later call may come from inside the sandbox, which may forbid a look at `/proc`.
    static HAS_WAITED: AtomicBool = AtomicBool::new(false);
    if LANES.get().is_some() && !guest::is_vfork_child() && !HAS_WAITED.swap(true, Relaxed) {
        other_threads::wait_until_out_of_our_code();
    }
}

/// Tells the recorder the whole name of this thread, if no record of the kernel's can.
pub(crate) fn send_thread_name(name: &str) -> Option<()> {
    let lanes = timer::lanes_without_perf()?;
    let thread = SampledThread { pid: std::process::id(), tid: guest::thread_id(), descriptor: 0 };
    let now = jitperf_sampler::now();
    let mut message = MessageBuilder::default();
    message.start_thread_name(thread, now);
    let (code_points, _rest) = message.add_array(4, name.chars().count() as u64).as_chunks_mut();
    for (code_point, letter) in code_points.iter_mut().zip(name.chars()) {
        *code_point = u32::from(letter).to_le_bytes();
    }
    lanes.take(thread.tid, now)?.send(message.finish())
}

/// Maps the mailbox and installs the signal's handler, unless both have been done.
fn connect(mailbox: &Mailbox) -> Option<Lanes<'static>> {
    if let Some(&lanes) = LANES.get() {
        return Some(lanes);
    }
    let lanes = mailbox.lanes().filter(|lanes| !lanes.is_closed())?;
    signal::handle(take_sample)?;
    LANES.replace(None, lanes).ok().copied()
}

/// Runs in the signal handler, so it must neither allocate nor wait for a lock.
fn take_sample(Interrupted { trigger, context, descriptor }: Interrupted<'_>) -> Option<()> {
    let [instruction_pointer, stack_pointer] = cpu::interrupted_at(context);
    let moment = SampleMoment { time: jitperf_sampler::now(), instruction_pointer, stack_pointer };
    let state = ThreadSignalState::current();
    let expiry = match trigger {
        Trigger::Timer { overruns } => Some(state?.timer.expire(overruns)?),
        Trigger::PerfEvent if Hook::Sampler.is_on() => None,
        Trigger::PerfEvent => return None,
    };

    let thread = SampledThread { pid: std::process::id(), tid: guest::thread_id(), descriptor };
    let lanes = LANES.get()?;
    let depth = state.and_then(|state| state.own_stack.depth_at(stack_pointer));
    let mut lane = match expiry {
        Some(expiry) => expiry.send(*lanes, thread, moment, context, depth)?,
        None => send_what_perf_misses(*lanes, thread, moment, depth)
            .or_else(|| lanes.take(thread.tid, moment.time))?,
    };
    WALKERS.get()?.walk(thread, moment, &mut lane)
}

/// Sends the stack if perf's copy of it is incomplete and there is room. Returns the lane, in which the walk must follow.
fn send_what_perf_misses(
    lanes: Lanes<'_>,
    thread: SampledThread,
    moment: SampleMoment,
    depth: Option<usize>,
) -> Option<Lane<'_>> {
    let size =
        depth.filter(|&depth| own_stack::is_beyond_perf(moment.stack_pointer, depth))?.min(LONGEST_STACK);
    let mut lane = lanes.take_for_stack(thread.tid, moment.time, size)?;
    send_stack(&mut lane, thread.tid, moment, size)?;
    Some(lane)
}
