//! The ways to get samples.
//!
//! Each source has a folder, implements [`Source`], and has a row in [`SOURCES`]. A source writes records in perf's
//! format, so the engine need not know where a sample has come from. [`Sampler`] runs the sources in rounds: it
//! sleeps until one of them has work, and then drains them all in the order of the list.
//!
//! Sources share what they learn through a [`Round`] and through [`Tasks`], and what they have opened through [`Opening`].

mod loops;
mod perf;
mod signalled;
mod timer;
mod unsampled;
mod waiting;

// What the sources have in common.
mod interpreter;
mod mailbox;
mod pace;
mod round;
mod runtime_search;
mod sampler;
mod snapshot;
mod tasks;
mod timed_threads;
mod tracer_thread;
mod warnings;

use std::io;
use std::os::fd::RawFd;
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use jitperf_perf_data::{Attr, Event, Unit};
use jitperf_sampler::timer::Coverage;

use self::perf::SampleEvents;
use self::round::{Round, Wakeups};
pub(crate) use self::sampler::Sampler;
use self::tasks::{TaskEvent, Tasks};
use self::timed_threads::TimedThreads;
use self::warnings::Warnings;
use crate::sys::Mailbox;
use crate::{Messages, RecordOptions};

/// Opens a source, or returns `None` if this run has no use for the source.
type OpenSource = fn(&mut Opening<'_>, &mut Messages) -> Result<Option<Box<dyn Source>>>;

/// The first source that opens defines the recording's one event, and must report processes and their mappings too.
/// Later sources add samples to that event, so they must have its unit.
const SOURCES: &[OpenSource] =
    &[perf::open, timer::open, signalled::open, waiting::open, loops::open, unsampled::open];

/// One way to get samples. All methods run on the thread that drains the rings, so none may wait for a disk.
trait Source {
    /// The event of this source's samples.
    fn describe(&self) -> EventDescription;

    /// Changes the command, just before it starts.
    fn prepare(&self, _command: &mut Command) {}

    /// Called once the command runs its program.
    fn command_has_started(&mut self, _pid: u32) {}

    /// Starts to sample processes that are running already. A command's sampling starts by itself, at its `exec`.
    fn attach(&mut self, _processes: &[u32], _shared: &mut SharedState) -> io::Result<()> {
        Ok(())
    }

    /// Says when the source needs the next round.
    fn request_wakeups<'a>(&'a self, _tasks: &Tasks, _wakeups: &mut Wakeups<'a>) {}

    /// Called when a descriptor that any source has asked to be woken by has hung up.
    fn descriptor_hung_up(&mut self, _descriptor: RawFd) {}

    /// Appends the source's new records to `out`.
    fn drain(&mut self, round: &mut Round, shared: &mut SharedState, out: &mut Vec<u8>);

    /// Whether this is a message to the source, which must stay out of the recording.
    fn is_private(&self, _event: &Event<'_>) -> bool {
        false
    }

    /// Called for each mapping, fork, `exec` and exit in order of time, after [`Tasks`] has applied the event.
    fn observe(&mut self, _event: &TaskEvent<'_>, _shared: &mut SharedState) {}

    /// Whether the source knows that every sampled thread has ended.
    fn have_all_threads_ended(&self) -> bool {
        false
    }

    /// Stops sampling, and leaves every process as it was. One last round follows.
    fn stop(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// An event, as a recording describes it.
#[derive(Clone)]
pub(crate) struct EventDescription {
    /// As perf spells it, such as `cpu-clock:u`.
    pub(crate) name: String,
    /// What the periods of the samples measure. Readers get it back with [`Attr::unit`].
    pub(crate) unit: Unit,
    /// The layout of the records.
    pub(crate) attr: Attr,
    /// Samples in each second that a thread runs.
    pub(crate) frequency: u32,
    /// Whether samples in the kernel have its frames.
    pub(crate) has_kernel_frames: bool,
    /// `None` if perf takes part. Otherwise, the start of a sentence that says why it does not, which is empty if the
    /// user has chosen so.
    pub(crate) without_perf: Option<&'static str>,
    /// The CPUs that are sampled, in ascending order.
    pub(crate) cpus: Vec<u32>,
}

/// What a source is opened with.
struct Opening<'a> {
    options: &'a RecordOptions,
    /// The processes to attach to. Without any, a command is sampled.
    attached: &'a [u32],
    /// The user's frequency, or else the default for these processes.
    frequency: u32,
    /// The recording's event, once a source has opened.
    event: Option<EventDescription>,
    /// The kernel's sampling events, once the source [`perf`] has opened.
    perf_events: Option<SampleEvents>,
    /// Why the source [`perf`] has not opened, if the kernel has refused it.
    perf_refusal: Option<io::Error>,
    /// What a timer, where a thread has one, goes on sampling in an interpreter.
    timers_of_interpreters: Coverage,
    mailbox: &'a Arc<Mailbox>,
}

/// What all sources may read and change for the whole run.
#[derive(Default)]
struct SharedState {
    tasks: Tasks,
    timed: TimedThreads,
    warnings: Warnings,
}
