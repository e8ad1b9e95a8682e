//! What every way of sampling has in common: the session, the command, and the engine's thread.

use std::process::Command;
use std::sync::mpsc::Receiver;

use anyhow::Result;
use jitperf_engine::live::LiveFiles;
use jitperf_engine::{EngineSettings, RecordingState, SECOND};
use jitperf_perf_data::{Features, Schema};
use jitperf_unwind::Machine;

use crate::analysis::{Destination, EngineParts, EngineThread, Watched};
use crate::session::Session;
use crate::setup::{Leftovers, Setup};
use crate::wrapper::{Exit, Wrapper};
use crate::{Messages, RecordOptions};

/// One run of sampling, from the opening of the events to the removal of temporary files.
pub struct Run<'a> {
    options: &'a RecordOptions,
    session: Session,
    setup: Option<Setup>,
    /// The files that are still there when the sampling has ended.
    leftovers: Leftovers,
    has_command_crashed: bool,
}

/// What a caller may change about [`Run::sample`].
pub struct Hooks<'a> {
    /// How many nanoseconds a sample may wait for a runtime that keeps its dump in a buffer.
    pub log_timeout: u64,
    /// Changes the command just before it starts.
    pub adapt: &'a dyn Fn(&mut Command),
    /// Runs once the command has started.
    pub started: &'a dyn Fn(&mut Messages),
    /// Warnings from other threads, which are shown as they come.
    pub warnings: Option<&'a Receiver<String>>,
}

impl Default for Hooks<'_> {
    fn default() -> Self {
        Self { log_timeout: 60 * SECOND, adapt: &|_| {}, started: &|_| {}, warnings: None }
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
        // A wrong `--dump` or `--symfs` is refused before anything is opened.
        options.conversion.given_paths()?;
        let session = Session::open(options, messages)?;
        Ok(Self {
            options,
            session,
            setup: None,
            leftovers: Leftovers::default(),
            has_command_crashed: false,
        })
    }

    /// Starts the command, if there is one, and samples to the end. After an error, no command is running.
    ///
    /// `make_destination` runs on the engine's thread. It gets the layout of the records, and what a recording says
    /// of the machine.
    pub fn sample<D: Destination>(
        &mut self,
        wrapper: &mut Wrapper,
        make_destination: impl FnOnce(&Schema, &Features) -> Result<D> + Send,
        hooks: &Hooks,
        messages: &mut Messages,
    ) -> Result<Ended<D::Outcome>> {
        let mut command = self.make_command(wrapper, messages)?;
        if let Some(command) = &mut command {
            (hooks.adapt)(command);
        }

        let output = &self.options.output;
        let features = self.session.features();
        let machine = Machine::named(features.arch().unwrap_or_default());
        let settings = EngineSettings {
            path: output.clone(),
            schema: self.session.schema().clone(),
            machine,
            locates_as_recorded: false,
            state: RecordingState::Live { log_timeout: hooks.log_timeout },
        };
        let given_paths = self.options.conversion.given_paths()?;
        let woken = self.session.wakings.processes();
        let early_files = self.session.early_files();
        let watchers = self.setup.as_ref().map(Setup::watchers).unwrap_or_default();
        let make_parts = move || {
            let files =
                LiveFiles::new(output, given_paths, machine.elf_machine(), early_files).with_woken(woken);
            let destination = make_destination(&settings.schema, &features)?;
            let destination = Watched::new(destination, watchers, &settings.schema);
            Ok(EngineParts { settings, files, destination })
        };

        std::thread::scope(|scope| {
            let mut engine = EngineThread::start(scope, make_parts)?;
            self.session.start(command.as_mut(), &mut engine, messages)?;
            wrapper.start(command)?;
            (hooks.started)(messages);
            let is_complete = self.session.run(wrapper, &mut engine, hooks.warnings, messages);
            let exit = wrapper.finish(messages);
            self.has_command_crashed = wrapper.wraps() && exit.is_crash();
            let outcome = engine.finish(is_complete && exit.is_success).map(|analysed| {
                self.leftovers = analysed.leftovers;
                analysed.outcome
            });
            Ok(Ended { exit, outcome })
        })
    }

    /// The user's command, with the runtimes switched on if it is to be sampled.
    fn make_command(&mut self, wrapper: &Wrapper, messages: &mut Messages) -> Result<Option<Command>> {
        if !self.options.setup || !wrapper.wraps() {
            return Ok(wrapper.plain_command());
        }
        let (setup, command) = Setup::new(self.options, messages)?;
        self.setup = Some(setup);
        Ok(Some(command))
    }

    /// Removes the run's temporary files, unless a process that is still running or has crashed may need them.
    pub fn clean_up(&mut self, messages: &mut Messages) {
        let mut leftovers = std::mem::take(&mut self.leftovers);
        let mut reasons = leftovers.keep_dumps_of_crashes(self.has_command_crashed);
        if let Some(setup) = self.setup.take() {
            let has_kept_dumps = !reasons.is_empty();
            reasons.extend(setup.remove(leftovers, has_kept_dumps));
        }
        for reason in reasons {
            messages.say(reason);
        }
    }
}
