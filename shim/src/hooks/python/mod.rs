//! Reads CPython's frames in step with each sample of `jitperf record`.
//!
//! The recorder aims a signal at the sampled thread. The handler walks that thread's frames, and leaves them in
//! memory that it shares with the recorder. A fork inherits both.

mod exports;
mod mailbox;

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use jitperf_cpython::{Cpython, CpythonWalker};
use jitperf_guest::{self as guest, Slot};
use jitperf_sampler::{Lanes, MAILBOX_VARIABLE, REFUSAL_OFFSET, SampleMoment, SampledThread, Walker};

use self::mailbox::Mailbox;
use super::signal::{self, Interrupted};
use crate::guard::as_guest;
use crate::settings::Hook;
use crate::sys::Library;

/// Only so many threads can be in the handler at once.
const MOST_WALKERS: usize = 64;

struct Sampler {
    python: Cpython,
    lanes: Lanes<'static>,
    /// Nothing ever waits for one of these locks.
    walkers: Vec<Mutex<CpythonWalker>>,
}

static SAMPLER: Slot<Sampler> = Slot::new();

/// A program that embeds CPython may start threads before it starts the interpreter, and those are sampled too.
#[inline]
pub(crate) fn prepare_if_linked() {
    if exports::is_linked() {
        as_guest(|| {
            guest::variable(MAILBOX_VARIABLE)
                .filter(|_| Hook::Python.is_on())
                .and_then(|_| signal::prepare_threads())
        });
    }
}

/// Starts if `caller` lies in CPython, and a recorder listens.
fn start_if_python(caller: usize) {
    static LAST_CALLER: AtomicUsize = AtomicUsize::new(0);
    if SAMPLER.get().is_none() && LAST_CALLER.swap(caller, Relaxed) != caller {
        as_guest(|| start(caller));
        // Only now, since a guest's signals are all blocked.
        signal::adopt_mask();
    }
}

fn start(caller: usize) -> Option<()> {
    let setting = guest::variable(MAILBOX_VARIABLE).filter(|_| Hook::Python.is_on())?;
    // To look for symbols takes the loader's lock, which another library's thread must not wait for.
    let library = Library::at(caller).filter(|library| library.is_program_or(b"libpython"))?;
    let symbol = |name: &_| Some(library.symbol(name)?.addr().get() as u64);
    let python = Cpython::identify(guest::thread_id(), symbol)?;
    let mailbox = Mailbox::open(setting.to_str()?)?;
    let Ok(python) = python else { return mailbox.announce(REFUSAL_OFFSET) };
    let lanes = mailbox.lanes().filter(|lanes| lanes.count() > 0)?;
    let walkers = (0..lanes.count().min(MOST_WALKERS)).map(|_| Mutex::default()).collect();
    SAMPLER.replace(None, Sampler { python, lanes, walkers }).ok()?;
    signal::handle(|interrupted| _ = sample(interrupted))?;
    mailbox.announce(0)
}

/// Runs in the signal handler.
fn sample(Interrupted { instruction_pointer, stack_pointer, descriptor }: Interrupted) -> Option<()> {
    let moment = SampleMoment { time: jitperf_sampler::now(), instruction_pointer, stack_pointer };
    let sampler = SAMPLER.get().filter(|_| Hook::Python.is_on())?;
    let mut walker = sampler.walkers.iter().find_map(|walker| walker.try_lock().ok())?;
    let mut lane = sampler.lanes.take(moment.time)?;
    let thread = SampledThread { pid: std::process::id(), tid: guest::thread_id(), descriptor };
    walker.walk(&sampler.python, thread, moment, &mut |message| lane.send(message));
    Some(())
}
