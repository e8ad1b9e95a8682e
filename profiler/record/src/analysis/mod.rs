//! The thread that runs the engine. The rings are drained on another, so that reading a large symbol table or
//! waiting for a disk loses no samples.

mod buffers;
mod destination;
mod recording;

use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use jitperf_engine::live::LiveFiles;
use jitperf_engine::{Engine, EngineSettings};
use jitperf_perf_data::{Record, Schema};

use self::buffers::{BATCH, Buffers};
pub(crate) use self::destination::{Analysed, Watched};
pub use self::destination::{Destination, Progress};
pub(crate) use self::recording::{Recorded, Recording};
use crate::clock;
use crate::sources::Sampler;

/// Records are handed over at least this often.
pub(crate) const LONGEST_ROUND: Duration = Duration::from_millis(100);

const ENGINE_DIED: &str = "the engine has died, which is a fault in jitperf";

/// What the engine's thread is told.
enum Message {
    /// No record from before `horizon` is to come.
    Records { bytes: Bytes, horizon: u64 },
    /// The run has come to a good end.
    Success,
}

pub(crate) struct Analysis<'scope, T> {
    rounds: Sender<Message>,
    /// The engine's thread has the only sender, so this also tells of its death.
    failures: Receiver<anyhow::Error>,
    thread: ScopedJoinHandle<'scope, Option<Analysed<T>>>,
    buffers: Buffers,
    last_round: Instant,
}

impl<'scope, T: Send + 'scope> Analysis<'scope, T> {
    /// The engine's parts cannot cross threads, so `make` makes them on the new one.
    pub(crate) fn start<D: Destination<Outcome = T>>(
        scope: &'scope Scope<'scope, '_>,
        make: impl FnOnce() -> Result<(EngineSettings, LiveFiles, Watched<D>)> + Send + 'scope,
    ) -> Result<Self> {
        let ((rounds, incoming), (fail, failures)) = (mpsc::channel(), mpsc::channel());
        let (ready, readiness) = mpsc::channel();
        let thread = thread::Builder::new().name("engine".into()).spawn_scoped(scope, move || {
            let (settings, files, destination) = make().map_err(|error| ready.send(error)).ok()?;
            drop(ready);
            Some(run(
                settings.schema.clone(),
                Engine::new(settings, Box::new(files), jitperf_runtimes::for_engine()),
                destination,
                &incoming,
                &fail,
            ))
        })?;
        let analysis =
            Analysis { rounds, failures, thread, buffers: Buffers::new(), last_round: Instant::now() };
        readiness.recv().map_or(Ok(analysis), Err)
    }
}

impl<T> Analysis<'_, T> {
    pub(crate) fn add(&mut self, records: impl IntoIterator<Item = Record>) {
        records.into_iter().for_each(|record| self.buffers.current.extend_from_slice(&record.bytes));
    }

    /// Takes what the rings have. If the engine has fallen far behind, that waits, unless it `is_last`.
    pub(crate) fn drain(&mut self, sampler: &mut Sampler, is_last: bool) {
        if !self.buffers.has_room() && !is_last {
            return thread::sleep(Duration::from_millis(1));
        }
        // A mapping's record is written before its code can run, so all that a sample needs is there by now.
        let horizon = clock::now();
        let is_urgent = sampler.drain(&mut self.buffers.current);
        if is_urgent || self.buffers.current.len() >= BATCH || self.last_round.elapsed() >= LONGEST_ROUND {
            self.last_round = Instant::now();
            let _ = self.rounds.send(Message::Records { bytes: self.buffers.take(), horizon });
        }
    }

    /// Fails if no more samples can be kept.
    pub(crate) fn check(&self) -> Result<()> {
        match self.failures.try_recv() {
            Ok(error) => Err(error.context("no more can be written")),
            Err(TryRecvError::Disconnected) => bail!(ENGINE_DIED),
            Err(TryRecvError::Empty) => Ok(()),
        }
    }

    pub(crate) fn finish(mut self, is_success: bool) -> Result<Analysed<T>> {
        let _ = self.rounds.send(Message::Records { bytes: self.buffers.take(), horizon: 0 });
        if is_success {
            let _ = self.rounds.send(Message::Success);
        }
        drop(self.rounds);
        self.thread.join().ok().flatten().context(ENGINE_DIED)
    }
}

fn run<D: Destination>(
    schema: Schema,
    mut engine: Engine,
    mut destination: Watched<D>,
    rounds: &Receiver<Message>,
    fail: &Sender<anyhow::Error>,
) -> Analysed<D::Outcome> {
    let (mut horizon, mut is_success) = (0, false);
    for first in rounds {
        // Pushing opens the mapped files, which is more urgent than unwinding.
        for message in [first].into_iter().chain(rounds.try_iter()) {
            match message {
                Message::Records { bytes, horizon: time } => {
                    schema.records(&bytes).for_each(|record| engine.push(record));
                    horizon = time.max(horizon);
                }
                Message::Success => is_success = true,
            }
        }
        engine.advance(horizon, &mut destination);
        if let Err(error) = destination.after_round(&mut engine) {
            let _ = fail.send(error);
        }
    }
    let census = engine.finish(&mut destination);
    destination.finish(census, is_success)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use jitperf_engine::Sink;
    use jitperf_perf_data::Attr;
    use jitperf_unwind::Machine;

    use super::*;

    struct Faulty;

    impl Sink for Faulty {}

    impl Destination for Faulty {
        type Outcome = ();

        fn name(&self) -> &Path {
            Path::new("none")
        }

        fn after_round(&mut self, _: &mut Progress<'_>) -> Result<()> {
            panic!("a fault in the engine");
        }

        fn finish(self, _: jitperf_profile::Summary, _: bool) {}
    }

    #[test]
    fn a_dead_engine_is_noticed_at_the_next_check_and_takes_nobody_with_it() {
        let options = jitperf_profile::ReadOptions::default();
        let make = || {
            let schema = Schema::new(vec![Attr::new(&[0; 64], Vec::new())]).unwrap();
            let destination = Watched::new(Faulty, Default::default(), &schema);
            let machine = Machine::named("x86_64");
            let settings = EngineSettings {
                path: "none".into(),
                schema,
                machine,
                locates_as_recorded: false,
                state: jitperf_engine::RecordingState::Live { log_timeout: 0 },
            };
            let files = LiveFiles::new(Path::new("none"), options.given_paths()?, 0, Default::default());
            Ok((settings, files, destination))
        };
        thread::scope(|scope| {
            let analysis = Analysis::start(scope, make).unwrap();
            analysis.check().unwrap();
            analysis.rounds.send(Message::Records { bytes: Bytes::new(), horizon: 1 }).unwrap();
            while !analysis.thread.is_finished() {
                thread::yield_now();
            }
            assert_eq!(analysis.check().unwrap_err().to_string(), ENGINE_DIED);
            assert_eq!(analysis.finish(true).err().unwrap().to_string(), ENGINE_DIED);
        });
    }
}
