//! What every way of sampling has in common: the session, the command, and the engine's thread.

use std::process::Command;
use std::sync::mpsc::Receiver;

use anyhow::Result;
use jitperf_engine::live::LiveFiles;
use jitperf_engine::{EngineSettings, RecordingState, SECOND};
use jitperf_perf_data::{Features, Schema};
use jitperf_target::Target;
use jitperf_unwind::Machine;

use crate::analysis::{Analysis, Destination, Watched};
use crate::runtimes::Setup;
use crate::session::Session;
use crate::wrapper::{Exit, Wrapper};
use crate::{Messages, RecordOptions};

/// One run of sampling, from the opening of the events to the removal of temporary files.
pub struct Run<'a> {
    options: &'a RecordOptions,
    pub(crate) session: Session<'a>,
    /// How the records are laid out.
    schema: Schema,
    /// What a recording says of the machine.
    features: Features,
    setup: Option<Setup>,
    /// The processes that had not ended when the sampling did.
    survivors: Vec<Target>,
}

/// What a caller may change about [`Run::sample`].
pub struct Hooks<'a> {
    /// How long a sample may wait for a runtime that keeps its dump in a buffer.
    pub patience: u64,
    /// Changes the command just before it starts.
    pub adapt: &'a dyn Fn(&mut Command),
    /// Called once the command has started.
    pub started: &'a dyn Fn(&mut Messages),
    /// Warnings from other threads, which are shown as they come.
    pub notices: Option<&'a Receiver<String>>,
}

impl Default for Hooks<'_> {
    fn default() -> Self {
        Self { patience: 60 * SECOND, adapt: &|_| {}, started: &|_| {}, notices: None }
    }
}

/// The end of a run whose command has started.
pub struct Ended<T> {
    /// How the program has ended.
    pub exit: Exit,
    /// The destination's outcome, or an error if the engine has died.
    pub outcome: Result<T>,
}

impl<'a> Run<'a> {
    /// Asks the kernel for the events, and wakes the agents of the processes to attach to.
    pub fn open(options: &'a RecordOptions, messages: &mut Messages) -> Result<Self> {
        options.conversion.given_paths()?;
        let session = Session::open(options, messages)?;
        let (schema, features) = session.describe()?;
        Ok(Self { options, session, schema, features, setup: None, survivors: Vec::new() })
    }

    /// Samples to the end. `make` runs on the engine's thread. After an error, no command is running.
    pub fn sample<D: Destination>(
        &mut self,
        wrapper: &mut Wrapper,
        make: impl FnOnce(&Schema, &Features) -> Result<D> + Send,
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

        let Self { options, session, schema, features, setup, survivors } = self;
        let machine = Machine::named(features.arch().unwrap_or_default());
        let path = options.output.clone();
        let settings = EngineSettings {
            path,
            schema: schema.clone(),
            machine,
            locates_as_recorded: false,
            state: RecordingState::Live { log_timeout: hooks.patience },
        };
        let given_paths = options.conversion.given_paths()?;
        let (woken, holds) = (session.wakings.processes(), session.holds());
        let watchers = setup.as_ref().map(Setup::watchers).unwrap_or_default();
        let make = || {
            let files = LiveFiles::new(&options.output, given_paths, machine.elf_machine(), holds);
            Ok((settings, files.with_woken(woken), Watched::new(make(schema, features)?, watchers, schema)))
        };
        std::thread::scope(|scope| {
            let mut analysis = Analysis::start(scope, make)?;
            session.start(command.as_mut(), &mut analysis, schema, messages)?;
            wrapper.start(command)?;
            (hooks.started)(messages);
            let is_complete = session.run(wrapper, &mut analysis, hooks.notices, messages);
            let exit = wrapper.finish(messages);
            let outcome = analysis.finish(is_complete && exit.is_success).map(|finished| {
                *survivors = finished.survivors;
                finished.outcome
            });
            Ok(Ended { exit, outcome })
        })
    }

    /// Removes the run's temporary files, unless a process that is still running may need them.
    pub fn clean_up(&mut self, messages: &mut Messages) {
        if let Some(reason) = self.setup.take().and_then(|setup| setup.remove(&self.survivors)) {
            messages.say(reason);
        }
    }
}
