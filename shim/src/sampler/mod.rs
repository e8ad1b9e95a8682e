//! Reads an interpreter's frames in step with each sample of `jitperf record`. Nothing here knows a language.
//!
//! The recorder aims a [`signal`] at the sampled thread. The handler has a [`Walker`] read that thread's frames, and
//! leaves them in the recorder's [`Mailbox`]. A fork inherits the handler and the mailbox.
//!
//! A runtime keeps a [`ProcessSampler`] for its walker in a static, and starts it when it has found its interpreter. If
//! a process has several interpreters, only the first to start is sampled.

mod mailbox;
mod signal;

use std::ffi::OsString;
use std::sync::Mutex;

use jitperf_guest::{self as guest, Slot};
use jitperf_sampler::{Lanes, MAILBOX_VARIABLE, SampleMoment, SampledThread, Walker};

pub(crate) use self::mailbox::Mailbox;
pub(crate) use self::signal::find_libc;
use self::signal::{Interrupted, TakeSample};
use crate::settings::Hook;

/// Only so many threads can be walked at once.
const MOST_WALKERS: usize = 64;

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
/// Call this after [`ProcessSampler::start`], and outside `as_guest`, which blocks all signals and restores the mask.
pub(crate) fn unblock_signal() {
    signal::unblock_in_kernel();
}

/// Samples the interpreter of this process with walkers of type `W`.
pub(crate) struct ProcessSampler<W: Walker<Interpreter: Send + Sync> + Send>(Slot<Started<W>>);

struct Started<W: Walker> {
    interpreter: W::Interpreter,
    lanes: Lanes<'static>,
    /// Nothing ever waits for one of these locks.
    walkers: Vec<Mutex<W>>,
}

impl<W: Walker<Interpreter: Send + Sync> + Send> ProcessSampler<W> {
    pub(crate) const fn new() -> Self {
        Self(Slot::new())
    }

    pub(crate) fn has_started(&self) -> bool {
        self.0.get().is_some()
    }

    /// Allocates all that samples need, installs the signal's handler, and tells the recorder.
    pub(crate) fn start(&'static self, interpreter: W::Interpreter, mailbox: &Mailbox) -> Option<()> {
        let lanes = mailbox.lanes().filter(|lanes| lanes.count() > 0)?;
        let walkers = (0..lanes.count().min(MOST_WALKERS)).map(|_| Mutex::default()).collect();
        let started = self.0.replace(None, Started { interpreter, lanes, walkers }).ok()?;
        signal::handle(started)?;
        mailbox.announce_readiness()
    }
}

impl<W: Walker<Interpreter: Sync> + Send> TakeSample for Started<W> {
    fn take_sample(&self, interrupted: Interrupted) {
        let Interrupted { instruction_pointer, stack_pointer, descriptor } = interrupted;
        let moment = SampleMoment { time: jitperf_sampler::now(), instruction_pointer, stack_pointer };
        if !Hook::Sampler.is_on() {
            return;
        }
        let Some(mut walker) = self.walkers.iter().find_map(|walker| walker.try_lock().ok()) else { return };
        let Some(mut lane) = self.lanes.take(moment.time) else { return };
        let thread = SampledThread { pid: std::process::id(), tid: guest::thread_id(), descriptor };
        walker.walk(&self.interpreter, thread, moment, &mut |message| lane.send(message));
    }
}
