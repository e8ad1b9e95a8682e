//! Feeds the engine from a finished recording.
//!
//! [`ProcessFiles`](crate::ProcessFiles) has another implementation for running processes. The top of `files.rs` says why.

mod binaries;
pub(crate) mod clock;
mod discovery;
mod survey;

use std::convert::Infallible;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use jitperf_code::KernelSymbols;
use jitperf_code::roots::Roots;
use jitperf_perf_data::Recording;
use jitperf_unwind::Machine;

pub use self::binaries::RecordedBinaries;
use self::discovery::{FoundLogs, LogSearch};
pub use self::survey::{SeenMapping, Survey};
use crate::{Census, Engine, EngineSettings, Finding, KnownRuntimes, Problem, RecordingState, Sink};

/// What the user has said about where a recording's files are.
#[derive(Clone, Copy, Default)]
pub struct GivenPaths<'a> {
    /// Dumps and perf maps.
    pub logs: &'a [PathBuf],
    /// A directory that stands for `/`.
    pub symfs: Option<&'a Path>,
}

/// A recording after its first pass, with its dumps found and read.
pub struct Replay<'a> {
    pub recording: &'a Recording,
    pub machine: Machine,
    pub survey: Survey,
    roots: Roots,
    /// Whether the recording was made under the kernel that is running now.
    same_kernel: bool,
    binaries: RecordedBinaries,
    logs: FoundLogs,
    runtimes: KnownRuntimes,
}

impl<'a> Replay<'a> {
    pub fn new(
        recording: &'a Recording,
        given: GivenPaths<'_>,
        runtimes: KnownRuntimes,
        progress: impl Fn(f64),
    ) -> Self {
        let survey = Survey::of(recording, progress);
        let machine = Machine::named(recording.features.arch().unwrap_or(std::env::consts::ARCH));
        let roots = Roots::new(&recording.path, given.symfs);
        let same_kernel = match recording.features.os_release() {
            Some(release) => release.as_bytes() == rustix::system::uname().release().to_bytes(),
            None => roots.stand_ins.is_empty(),
        };
        let mut binaries = RecordedBinaries::new(roots.clone(), same_kernel, survey.build_ids.clone());

        // Once converted, a recording has all that it needs in its images. The dumps may be gone, or worse, have been
        // replaced by those of a later process with the same pid.
        let has_images =
            survey.images.iter().any(|(path, identity)| binaries.file(path, identity).binary().is_some());
        let search = LogSearch::new(recording, &survey, &roots, machine.elf_machine());
        let logs = if has_images { search.read_only(given.logs) } else { search.find_all(given.logs) };
        Self { recording, machine, survey, roots, same_kernel, binaries, logs, runtimes }
    }

    /// The contents of each dump and perf map, by the path at which a reader of the recording would look for it.
    pub fn log_files(&self) -> &[(PathBuf, Bytes)] {
        &self.logs.files
    }

    /// Returns a function that reads the recorded kernel's symbols. That takes a tenth of a second, and is not always needed.
    pub fn kernel_symbols(&self) -> impl FnOnce() -> KernelSymbols + use<> {
        let roots = self.roots.clone();
        let same_kernel = self.same_kernel;
        let kernel_text = self.survey.kernel_text;
        move || KernelSymbols::read(&roots, same_kernel, kernel_text)
    }

    /// Hands every record to `sink`.
    pub fn run(self, sink: &mut impl Sink, progress: impl Fn(f64)) -> Census {
        let settings = self.engine_settings();
        let Ok(census) = self.feed_engine(settings, sink, progress, |_| Ok::<(), Infallible>(()));
        census
    }

    /// As [`Self::run`], for a sink that writes the recording anew. Its stacks have [`crate::Stack::as_recorded`], and
    /// `after_round` is called every few hundred records.
    pub fn run_to_rewrite<S: Sink, E>(
        self,
        sink: &mut S,
        progress: impl Fn(f64),
        after_round: impl FnMut(&mut S) -> Result<(), E>,
    ) -> Result<Census, E> {
        let settings = EngineSettings { locates_as_recorded: true, ..self.engine_settings() };
        self.feed_engine(settings, sink, progress, after_round)
    }

    fn engine_settings(&self) -> EngineSettings {
        EngineSettings {
            path: self.recording.path.clone(),
            schema: self.recording.schema.clone(),
            machine: self.machine,
            locates_as_recorded: false,
            state: RecordingState::Finished,
        }
    }

    fn feed_engine<S: Sink, E>(
        self,
        settings: EngineSettings,
        sink: &mut S,
        progress: impl Fn(f64),
        mut after_round: impl FnMut(&mut S) -> Result<(), E>,
    ) -> Result<Census, E> {
        let mut engine = Engine::new(settings, Box::new(self.binaries), self.runtimes);
        for (owner, feed) in self.logs.feeds {
            engine.add_log(owner.pid, owner.start_time, feed);
        }
        self.recording.rounds(&self.survey.order, progress, |records, horizon| {
            for record in records {
                engine.push(record);
            }
            engine.advance(horizon, sink);
            after_round(sink)
        })?;
        let mut census = engine.finish(sink);

        // What the first pass has found comes before what the engine has found.
        let mut findings = Vec::new();
        for file in &self.survey.order.damage {
            findings.push(Finding::new(&file.path, file.offset, Problem::Recording(file.damage)));
        }
        findings.extend(self.logs.findings);
        findings.append(&mut census.findings);
        census.findings = findings;
        census.functions += self.logs.functions;
        Ok(census)
    }
}
