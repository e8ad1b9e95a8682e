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
mod program;
mod run;
mod runtimes;
mod sampler;
mod session;
mod sys;

use std::io::Write;

use anyhow::Result;
use jitperf_profile::internal::StagedFile;

use self::analysis::Recording;
pub use self::clean::clean;
use self::messages::{Messages, Size};
pub use self::options::{Event, Options};
use self::run::{Hooks, Run, leave};

/// For jitperf's own crates; no part of the stable interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::live::{Periods, Push, Top, record_periods, top};
}

/// Records, and returns the program's exit status as a shell would give it. Progress goes to `messages`.
///
/// It takes over SIGINT, SIGTERM, SIGHUP and SIGCHLD while it runs, so call it before starting any thread.
pub fn record(options: &Options, messages: &mut dyn Write) -> Result<u8> {
    finish::check_outputs(options)?;
    let (output, messages) = (&options.output, &mut Messages(messages));
    let mut run = Run::open(options, messages)?;
    let (layout, staged) = (run.layout()?, StagedFile::create(output, None)?);
    let make = |tidier| Recording::new((&staged, output), (&layout.0, &layout.1), tidier);
    // Only then, so that a command that cannot start leaves an earlier recording where it is.
    let started = || Ok(jitperf_profile::keep_previous(output).and_then(|()| staged.commit())?);
    let (status, mut recorded, setup) =
        run.sample(&layout, make, &Hooks { started: &started, ..Hooks::default() }, messages)?;
    // Lost records have a warning of their own.
    let shortfall = run.session.shortfall(&recorded.stacks).filter(|_| recorded.summary.lost == 0);
    recorded.summary.findings.extend(shortfall);
    finish::report(&recorded, options, messages);
    leave(setup, &recorded.survivors, messages);
    Ok(status)
}
