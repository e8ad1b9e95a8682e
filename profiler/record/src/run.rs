//! What every way of sampling has in common: the session, the command, and the engine's thread.

use std::process::Command;
use std::sync::mpsc::Receiver;

use anyhow::{Context, Result, ensure};
use jitperf_engine::live::LiveFiles;
use jitperf_engine::{SECOND, Settings};
use jitperf_perf_data::{Features, Schema};
use jitperf_target::Target;
use jitperf_unwind::Machine;

use crate::analysis::{Analysis, Destination};
use crate::runtimes::{Setup, Tidier};
use crate::session::Session;
use crate::{Messages, Options};

/// It has taken over the signals that ask to stop, for as long as it lives.
pub(crate) struct Run<'a> {
    options: &'a Options,
    pub(crate) session: Session<'a>,
}

pub(crate) struct Hooks<'a> {
    /// How long a sample may wait for a runtime that keeps its dump in a buffer.
    pub(crate) patience: u64,
    /// It has the last word on the command.
    pub(crate) adapt: &'a dyn Fn(&mut Command),
    /// Called once the command has started.
    pub(crate) started: &'a dyn Fn() -> Result<()>,
    /// Warnings from other threads, which are shown as they come.
    pub(crate) notices: Option<&'a Receiver<String>>,
}

impl Default for Hooks<'_> {
    fn default() -> Self {
        Self { patience: 60 * SECOND, adapt: &|_| {}, started: &|| Ok(()), notices: None }
    }
}

impl<'a> Run<'a> {
    pub(crate) fn open(options: &'a Options, messages: &mut Messages) -> Result<Self> {
        ensure!(
            !options.command.is_empty() || !options.attach.is_empty(),
            "name a command or a process to record"
        );
        options.conversion.whereabouts()?;
        Ok(Self { options, session: Session::open(options, messages)? })
    }

    pub(crate) fn layout(&self) -> Result<(Schema, Features)> {
        self.session.describe()
    }

    fn command(
        &self,
        adapt: &dyn Fn(&mut Command),
        messages: &mut Messages,
    ) -> Result<(Option<Setup>, Option<Command>)> {
        let Some((program, arguments)) = self.options.command.split_first() else { return Ok((None, None)) };
        let (setup, mut command) = if self.options.setup && self.options.attach.is_empty() {
            Setup::new(self.options, messages).map(|(setup, command)| (Some(setup), command))?
        } else {
            let mut command = Command::new(program);
            command.args(arguments);
            (None, command)
        };
        adapt(&mut command);
        Ok((setup, Some(command)))
    }

    /// Samples to the end, and gives the program's exit status first. `make` runs on the engine's thread.
    pub(crate) fn sample<D: Destination>(
        &mut self,
        (schema, features): &(Schema, Features),
        make: impl FnOnce(Tidier) -> Result<D> + Send,
        &Hooks { patience, adapt, started, notices }: &Hooks,
        messages: &mut Messages,
    ) -> Result<(u8, D::Outcome, Option<Setup>)> {
        let (path, whereabouts) = (&self.options.output, self.options.conversion.whereabouts()?);
        let (setup, command) = self.command(adapt, messages)?;
        let session = &mut self.session;
        let (woken, holds) = (session.wakings.processes(), session.holds());
        let make = || {
            let machine = Machine::named(features.arch().unwrap_or_default());
            Ok((
                Settings {
                    path: path.clone(),
                    schema: schema.clone(),
                    machine,
                    locates_as_recorded: false,
                    patience,
                },
                LiveFiles::new(path, whereabouts, machine.elf_machine(), holds).with_woken(woken),
                make(setup.as_ref().map(Setup::tidier).unwrap_or_default())?,
            ))
        };
        let (status, outcome) = std::thread::scope(|scope| {
            let mut analysis = Analysis::start(scope, make)?;
            let program = session.start(command, (&mut analysis, schema), messages)?;
            started()?;
            let status = session.run(program, (&mut analysis, schema), notices, messages)?;
            anyhow::Ok((status, analysis.finish().context("the engine did not start")?))
        })?;
        Ok((status, outcome, setup))
    }
}

/// Removes what the setup has made, unless one of the processes that had not ended may still need it.
pub(crate) fn leave(setup: Option<Setup>, survivors: &[Target], messages: &mut Messages) {
    setup.and_then(|setup| setup.remove(survivors)).into_iter().for_each(|message| messages.say(message));
}
