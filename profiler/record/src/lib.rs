//! `jitperf record` and `jitperf clean`: from a command to a finished recording and a flame graph.
//!
//! The kernel's records go from the rings to the engine, which unwinds them and writes the recording as it goes.

mod analysis;
mod attach;
mod clean;
mod cpu_time;
mod directories;
mod dormant;
mod finish;
mod jvm;
mod live;
mod machine;
mod messages;
mod options;
mod outputs;
mod run;
mod runtimes;
mod sampler;
mod session;
mod sys;
mod wrapper;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};

use self::analysis::Recording;
pub use self::clean::clean;
use self::messages::{Messages, Size};
pub use self::options::{Event, Options};
use self::outputs::Outputs;
use self::run::{Hooks, Run};
pub use self::wrapper::Exit;
use self::wrapper::Wrapper;

/// For jitperf's own crates; no part of the stable interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::live::{Log, Periods, Push, Top, record_periods, top};
}

/// What a run has left.
pub struct Finished {
    /// How the program has ended.
    pub exit: Exit,
    /// It differs from the name that was asked for if another file has taken that meanwhile.
    pub recording: PathBuf,
}

/// Records to the end. Progress goes to `messages`.
///
/// It takes over the process's signals while it runs, so call it before starting any thread.
pub fn record(options: &Options, messages: &mut dyn Write) -> Result<Finished> {
    let messages = &mut Messages(messages);
    let mut wrapper = Wrapper::new(options)?;
    let outputs = Outputs::claim(options)?;
    let mut run = Run::open(options, messages)?;
    let make = |schema: &_, features: &_, watchers| {
        Recording::new(&outputs.staged, &options.output, schema, features, watchers)
    };
    let hooks = Hooks { started: &|messages| outputs.publish(messages), ..Hooks::default() };
    let ended = run.sample(&mut wrapper, make, &hooks, messages)?;
    let mut recorded = ended
        .outcome
        .with_context(|| format!("{} has only the earlier samples", options.output.display()))?;
    // Lost records have a warning of their own.
    let shortfall = run.session.shortfall(&recorded.stacks).filter(|_| recorded.summary.lost == 0);
    recorded.summary.findings.extend(shortfall);
    let recording = finish::report(&recorded, &outputs, messages);
    run.leave(&recorded.survivors, messages);
    Ok(Finished { exit: ended.exit, recording: recording? })
}
