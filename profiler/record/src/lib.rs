//! `jitperf record` and `jitperf clean`: from a command to a finished recording and a flame graph.
//!
//! The kernel's records go from the rings to the engine, which unwinds them and writes the recording as it goes.

mod analysis;
mod attach;
mod clean;
mod directories;
mod dormant;
mod finish;
mod jvm;
mod machine;
mod messages;
mod options;
mod program;
mod runtimes;
mod sampler;
mod session;
mod sys;

use std::io::Write;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use jitperf_engine::live::LiveFiles;
use jitperf_engine::{SECOND, Settings};
use jitperf_profile::internal::StagedFile;
use jitperf_unwind::Machine;

use self::analysis::{Analysis, Recording};
pub use self::clean::clean;
use self::messages::{Messages, Size};
pub use self::options::{Event, Options};
use self::runtimes::Setup;
use self::session::Session;

/// How long a sample may wait for a runtime that keeps its dump in a buffer.
const PATIENCE: u64 = 60 * SECOND;

/// Records, and returns the program's exit status as a shell would give it. Progress goes to `messages`.
///
/// It takes over SIGINT, SIGTERM, SIGHUP and SIGCHLD while it runs, so call it before starting any thread.
pub fn record(options: &Options, messages: &mut dyn Write) -> Result<u8> {
    ensure!(
        !options.command.is_empty() || !options.attach.is_empty(),
        "name a command or a process to record"
    );
    finish::check_outputs(options)?;
    let (output, whereabouts) = (&options.output, options.conversion.whereabouts()?);
    let messages = &mut Messages(messages);
    let mut session = Session::open(options, messages)?;
    let (schema, features) = session.describe()?;
    let staged = StagedFile::create(output, None)?;
    let (setup, command) = match options.command.split_first() {
        None => (None, None),
        Some(_) if options.setup && options.attach.is_empty() => {
            let (setup, command) = Setup::new(options, messages)?;
            (Some(setup), Some(command))
        }
        Some((program, arguments)) => {
            let mut command = Command::new(program);
            command.args(arguments);
            (None, Some(command))
        }
    };
    let woken = session.wakings.processes();
    let make = || {
        let machine = Machine::named(features.arch().unwrap_or_default());
        let tidier = setup.as_ref().map(Setup::tidier).unwrap_or_default();
        Ok((
            Settings {
                path: output.clone(),
                schema: schema.clone(),
                machine,
                locates_as_recorded: false,
                patience: PATIENCE,
            },
            LiveFiles::new(output, whereabouts, machine.elf_machine()).with_woken(woken),
            Recording::new((&staged, output), (&schema, &features), tidier)?,
        ))
    };
    let (status, recorded) = std::thread::scope(|scope| {
        let mut analysis = Analysis::start(scope, make)?;
        let program = session.start(command, (&mut analysis, &schema), messages)?;
        // Only now, so that a command that cannot start leaves an earlier recording where it is.
        jitperf_profile::keep_previous(output)?;
        staged.commit()?;
        let status = session.run(program, (&mut analysis, &schema), messages)?;
        anyhow::Ok((status, analysis.finish().context("the engine did not start")?))
    })?;

    finish::report(&recorded, options, messages);
    setup
        .and_then(|setup| setup.remove(recorded.survivors))
        .into_iter()
        .for_each(|message| messages.say(message));
    Ok(status)
}
