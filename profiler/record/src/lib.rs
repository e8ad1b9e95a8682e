//! `jitperf record` and `jitperf clean`: from a command to a finished recording and a flame graph.
//!
//! The sampler writes an ordinary raw perf.data, which [`jitperf_profile::inject`] then converts.

mod attach;
mod clean;
mod directories;
mod finish;
mod options;
mod procfs;
mod program;
mod progress;
mod raw;
mod runtimes;
mod sampler;
mod session;
mod sys;

use std::io::Write;
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub use self::clean::clean;
pub use self::options::{Event, Options};
use self::progress::{Progress, Size};
use self::runtimes::Setup;
use self::session::Session;

/// Records, and returns the program's exit status as a shell would give it. Progress goes to `messages`.
///
/// It takes over SIGINT, SIGTERM, SIGHUP and SIGCHLD while it runs, so call it before starting any thread.
pub fn record(options: &Options, messages: &mut dyn Write) -> Result<u8> {
    ensure!(
        !options.command.is_empty() || !options.attach.is_empty(),
        "name a command or a process to record"
    );
    finish::check_outputs(options)?;
    let progress = &mut Progress(messages);
    let signals = sys::Signals::catch()?;
    let mut session = Session::open(options, progress)?;
    let (setup, command) = match options.command.split_first() {
        None => (None, None),
        Some(_) if options.setup && options.attach.is_empty() => {
            let (setup, command) = Setup::new(options, progress)?;
            (Some(setup), Some(command))
        }
        Some((program, arguments)) => {
            let mut command = Command::new(program);
            command.args(arguments);
            (None, Some(command))
        }
    };
    let status = session.run(command, &signals, progress)?;
    setup.iter().flat_map(Setup::notes).for_each(|note| progress.warn(note));

    let (raw, processes) =
        session.raw.finish().with_context(|| format!("cannot write {}", options.output.display()))?;
    if let Err(error) = finish::convert(&raw, options, progress) {
        let dumps =
            setup.map(|setup| format!(", and the dumps in {}", setup.keep().display())).unwrap_or_default();
        let raw = raw.keep()?;
        return Err(
            error.context(format!("kept the samples in {}{dumps}, for `jitperf inject`", raw.display()))
        );
    }
    // Removing files takes as long as drawing the flame graph.
    let tidying = std::thread::spawn(move || {
        drop(raw);
        setup?.remove(&processes)
    });
    let reported = finish::report(options, progress);
    if let Ok(Some(message)) = tidying.join() {
        progress.say(message);
    }
    reported.map(|()| status)
}
