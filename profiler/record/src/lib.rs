//! `jitperf record`: from a command to a finished recording and a flame graph.
//!
//! Records go from the sources of samples to the engine, which unwinds them and passes them to a [`Destination`].
//! [`record`] does all of that for the usual destination, a perf.data. A caller with a destination of its own does
//! the steps itself:
//!
//! 1. [`Wrapper::new`] takes over the process's signals.
//! 2. [`Run::open`] asks the kernel for the events, so that any refusal comes before the program starts.
//! 3. [`Run::sample`] starts the program, and feeds the destination until the run is over.
//! 4. [`Run::clean_up`] removes the run's temporary files.

mod analysis;
mod attach;
pub mod clock;
mod directories;
mod dormant;
mod finish;
pub mod halt;
mod machine;
mod messages;
mod options;
mod outputs;
mod run;
mod session;
mod setup;
mod sources;
mod sys;
mod wrapper;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use jitperf_target::procfs;

use self::analysis::RecordingWriter;
pub use self::analysis::{Destination, Progress};
pub use self::attach::as_mmap;
pub use self::directories::{RECORDER_PREFIX, bases as dump_places};
pub use self::dormant::AwakeProcess;
pub use self::messages::{Messages, Size};
pub use self::options::{RecordOptions, SamplingEvent};
use self::outputs::Outputs;
pub use self::run::{Ended, Hooks, Run};
pub use self::sys::{release_inherited_streams, unblock_signals, with_signals_blocked};
pub use self::wrapper::{Exit, Wrapper};

/// What a run has left.
pub struct Finished {
    /// How the program has ended.
    pub exit: Exit,
    /// Where the recording is. This is not the path that was asked for if another file has taken that path meanwhile.
    pub recording: PathBuf,
}

/// Records to the end. Progress goes to `messages`.
///
/// This takes over the process's signals while it runs, so call it before starting any thread.
pub fn record(options: &RecordOptions, messages: &mut dyn Write) -> Result<Finished> {
    let messages = &mut Messages(messages);
    let mut wrapper = Wrapper::new(options)?;
    let outputs = Outputs::claim(options)?;
    let mut run = Run::open(options, messages)?;
    let make =
        |schema: &_, features: &_| RecordingWriter::new(&outputs.staged, &options.output, schema, features);
    let hooks = Hooks { started: &|messages| outputs.publish(messages), ..Hooks::default() };
    let ended = run.sample(&mut wrapper, make, &hooks, messages)?;
    let recorded = ended
        .outcome
        .with_context(|| format!("{} has only the earlier samples", options.output.display()))?;
    let recording = finish::report(&recorded, &outputs, messages);
    if let [pid, ..] = options.attach[..]
        && recorded.summary.with_stack == 0
        && procfs::is_running(pid)
    {
        messages.say(format_args!("to see where process {pid} waits, run `jitperf stacks -p {pid}`"));
    }
    run.clean_up(messages);
    Ok(Finished { exit: ended.exit, recording: recording? })
}
