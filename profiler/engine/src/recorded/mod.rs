//! Feeds the engine from a finished recording.

mod binaries;
mod clock;
mod discovery;
mod survey;

use std::convert::Infallible;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use binaries::RecordedBinaries;
use bytes::Bytes;
use discovery::{LogSearch, Logs};
use jitperf_code::KernelSymbols;
use jitperf_code::roots::Roots;
use jitperf_perf_data::Recording;
use jitperf_unwind::Machine;
pub use survey::{SeenMapping, Survey};

use crate::{Census, Engine, EngineSettings, Finding, KnownRuntimes, Problem, RecordingState, Sink};

/// Where a recording's files are, if not where it says.
#[derive(Clone, Copy, Default)]
pub struct GivenPaths<'a> {
    /// Dumps and perf maps that the user has named.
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
    same_kernel: bool,
    binaries: RecordedBinaries,
    logs: Logs,
    runtimes: KnownRuntimes,
}

impl<'a> Replay<'a> {
    pub fn new(
        recording: &'a Recording,
        given_paths: GivenPaths<'_>,
        runtimes: KnownRuntimes,
        progress: impl Fn(f64),
    ) -> Self {
        let survey = Survey::of(recording, progress);
        let machine = Machine::named(recording.features.arch().unwrap_or(std::env::consts::ARCH));
        let roots = Roots::new(&recording.path, given_paths.symfs);
        let running = rustix::system::uname();
        let same_kernel = (recording.features.os_release())
            .map_or(roots.stand_ins.is_empty(), |release| release.as_bytes() == running.release().to_bytes());
        let mut binaries = RecordedBinaries::new(roots.clone(), same_kernel, survey.build_ids.clone());

        // Once converted, a recording has all that it needs in its images. The dumps may be gone, or worse,
        // have been replaced by those of a later process with the same pid.
        let only_given =
            survey.images.iter().any(|(path, identity)| binaries.file(path, identity).binary().is_some());
        let search = LogSearch {
            survey: &survey,
            schema: &recording.schema,
            roots: &roots,
            machine: machine.elf_machine(),
            owner: recording.path.metadata().ok().map(|file| file.uid()),
            epoch_offset: recording.features.epoch_offset(),
        };
        let logs = search.run(given_paths.logs, only_given);
        Self { recording, machine, survey, roots, same_kernel, binaries, logs, runtimes }
    }

    /// Each dump and perf map, by where a reader of the recording would look for it.
    pub fn log_files(&self) -> &[(PathBuf, Bytes)] {
        &self.logs.files
    }

    /// Reads the recorded kernel's symbols, which takes a tenth of a second.
    pub fn kernel_symbols(&self) -> impl FnOnce() -> KernelSymbols + use<> {
        let (roots, same_kernel, text) = (self.roots.clone(), self.same_kernel, self.survey.kernel_text);
        move || KernelSymbols::read(&roots, same_kernel, text)
    }

    /// Hands every record to `sink`.
    pub fn run(self, sink: &mut impl Sink, progress: impl Fn(f64)) -> Census {
        let Ok(census) = self.feed_engine(false, sink, progress, |_| Ok::<(), Infallible>(()));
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
        self.feed_engine(true, sink, progress, after_round)
    }

    fn feed_engine<S: Sink, E>(
        self,
        locates_as_recorded: bool,
        sink: &mut S,
        progress: impl Fn(f64),
        mut after_round: impl FnMut(&mut S) -> Result<(), E>,
    ) -> Result<Census, E> {
        let Self { recording, machine, survey, binaries, logs, runtimes, .. } = self;
        let (path, schema) = (recording.path.clone(), recording.schema.clone());
        let mut engine = Engine::new(
            EngineSettings { path, schema, machine, locates_as_recorded, state: RecordingState::Finished },
            Box::new(binaries),
            runtimes,
        );
        logs.feeds.into_iter().for_each(|((pid, birth), feed)| engine.expect(pid, birth, feed));
        recording.rounds(&survey.order, progress, |records, horizon| {
            records.for_each(|record| engine.push(record));
            engine.advance(horizon, sink);
            after_round(sink)
        })?;
        let mut census = engine.finish(sink);
        let damage = survey
            .order
            .damage
            .iter()
            .map(|file| Finding::new(&file.path, file.offset, Problem::Recording(file.damage)));
        census.findings.splice(0..0, damage.chain(logs.findings));
        census.functions += logs.functions;
        Ok(census)
    }
}
