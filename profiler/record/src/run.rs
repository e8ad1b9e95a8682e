//! What every way of sampling has in common: the session, the command, and the engine's thread.

use std::process::Command;
use std::sync::mpsc::Receiver;

use anyhow::Result;
use jitperf_engine::live::LiveFiles;
use jitperf_engine::{SECOND, Settings};
use jitperf_perf_data::{Features, Schema};
use jitperf_target::Target;
use jitperf_unwind::Machine;

use crate::analysis::{Analysis, Destination};
use crate::runtimes::{Setup, Watchers};
use crate::session::Session;
use crate::wrapper::{Exit, Wrapper};
use crate::{Messages, Options};

pub(crate) struct Run<'a> {
    options: &'a Options,
    pub(crate) session: Session<'a>,
    /// How the records are laid out.
    pub(crate) schema: Schema,
    /// What a recording says of the machine.
    pub(crate) features: Features,
    setup: Option<Setup>,
}

pub(crate) struct Hooks<'a> {
    /// How long a sample may wait for a runtime that keeps its dump in a buffer.
    pub(crate) patience: u64,
    /// Changes the command just before it starts.
    pub(crate) adapt: &'a dyn Fn(&mut Command),
    /// Called once the command has started.
    pub(crate) started: &'a dyn Fn(&mut Messages),
    /// Warnings from other threads, which are shown as they come.
    pub(crate) notices: Option<&'a Receiver<String>>,
}

impl Default for Hooks<'_> {
    fn default() -> Self {
        Self { patience: 60 * SECOND, adapt: &|_| {}, started: &|_| {}, notices: None }
    }
}

/// The end of a run whose command has started.
pub(crate) struct Ended<T> {
    pub(crate) exit: Exit,
    /// An error if the engine has died.
    pub(crate) outcome: Result<T>,
}

impl<'a> Run<'a> {
    pub(crate) fn open(options: &'a Options, messages: &mut Messages) -> Result<Self> {
        options.conversion.whereabouts()?;
        let session = Session::open(options, messages)?;
        let (schema, features) = session.describe()?;
        Ok(Self { options, session, schema, features, setup: None })
    }

    /// Samples to the end. `make` runs on the engine's thread. After an error, no command is running.
    pub(crate) fn sample<D: Destination>(
        &mut self,
        wrapper: &mut Wrapper,
        make: impl FnOnce(&Schema, &Features, Watchers) -> Result<D> + Send,
        hooks: &Hooks,
        messages: &mut Messages,
    ) -> Result<Ended<D::Outcome>> {
        let mut command = wrapper.plain_command();
        if self.options.setup && wrapper.wraps() {
            let (setup, switched_on) = Setup::new(self.options, messages)?;
            self.setup = Some(setup);
            command = Some(switched_on);
        }
        if let Some(command) = &mut command {
            (hooks.adapt)(command);
        }

        let Self { options, session, schema, features, setup } = self;
        let machine = Machine::named(features.arch().unwrap_or_default());
        let path = options.output.clone();
        let settings = Settings {
            path,
            schema: schema.clone(),
            machine,
            locates_as_recorded: false,
            patience: hooks.patience,
        };
        let whereabouts = options.conversion.whereabouts()?;
        let (woken, holds) = (session.wakings.processes(), session.holds());
        let watchers = setup.as_ref().map(Setup::watchers).unwrap_or_default();
        let make = || {
            let files = LiveFiles::new(&options.output, whereabouts, machine.elf_machine(), holds);
            Ok((settings, files.with_woken(woken), make(schema, features, watchers)?))
        };
        std::thread::scope(|scope| {
            let mut analysis = Analysis::start(scope, make)?;
            session.start(command.as_mut(), &mut analysis, schema, messages)?;
            wrapper.start(command)?;
            (hooks.started)(messages);
            let is_complete = session.run(wrapper, &mut analysis, schema, hooks.notices, messages);
            let exit = wrapper.finish(messages);
            Ok(Ended { exit, outcome: analysis.finish(is_complete && exit.is_success) })
        })
    }

    /// Removes what the setup has made, unless one of the processes that had not ended may still need it.
    pub(crate) fn leave(&mut self, survivors: &[Target], messages: &mut Messages) {
        if let Some(reason) = self.setup.take().and_then(|setup| setup.remove(survivors)) {
            messages.say(reason);
        }
    }
}
