//! The thread that runs the engine. The rings are drained on another, so that reading a large symbol table or
//! waiting for a disk loses no samples.

mod buffers;
mod recording;

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use jitperf_engine::live::LiveFiles;
use jitperf_engine::{Engine, Settings, Sink};
use jitperf_perf_data::{Record, Schema};
use rustix::time::ClockId;

use self::buffers::{BATCH, Buffers};
pub(crate) use self::recording::{Recorded, Recording};
use crate::machine;
use crate::sampler::Sampler;

/// Records are handed over at least this often.
pub(crate) const LONGEST_ROUND: Duration = Duration::from_millis(100);

/// Where the samples go.
pub(crate) trait Destination: Sink {
    type Outcome: Send;

    /// An error ends the sampling.
    fn after_round(&mut self, engine: &mut Engine<LiveFiles>) -> Result<()>;

    fn finish(self, census: jitperf_engine::Census) -> Self::Outcome;
}

/// Records, and a time before which no further one is to come.
type Round = (Bytes, u64);

pub(crate) struct Analysis<'scope, T> {
    rounds: Sender<Round>,
    failures: Receiver<anyhow::Error>,
    thread: ScopedJoinHandle<'scope, T>,
    buffers: Buffers,
    last_round: Instant,
}

impl<'scope, T: Send + 'scope> Analysis<'scope, T> {
    /// The engine's parts cannot cross threads, so `make` makes them on the new one.
    pub(crate) fn start<D: Destination<Outcome = T>>(
        scope: &'scope Scope<'scope, '_>,
        make: impl FnOnce() -> Result<(Settings, LiveFiles, D)> + Send + 'scope,
    ) -> Result<Analysis<'scope, Option<T>>> {
        let ((rounds, incoming), (fail, failures)) = (mpsc::channel(), mpsc::channel());
        let (ready, readiness) = mpsc::channel();
        let thread = thread::Builder::new().name("engine".into()).spawn_scoped(scope, move || {
            let (settings, files, destination) = make().map_err(|error| ready.send(error)).ok()?;
            drop(ready);
            Some(run(settings.schema.clone(), Engine::new(settings, files), destination, &incoming, &fail))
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
        let horizon = machine::now(ClockId::Monotonic);
        let is_urgent = sampler.drain(&mut self.buffers.current);
        if is_urgent || self.buffers.current.len() >= BATCH || self.last_round.elapsed() >= LONGEST_ROUND {
            self.last_round = Instant::now();
            let _ = self.rounds.send((self.buffers.take(), horizon));
        }
    }

    /// Why no more samples can be kept. It is told once.
    pub(crate) fn failure(&self) -> Option<anyhow::Error> {
        self.failures.try_recv().ok()
    }

    pub(crate) fn finish(mut self) -> T {
        let _ = self.rounds.send((self.buffers.take(), 0));
        drop(self.rounds);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn run<D: Destination>(
    schema: Schema,
    mut engine: Engine<LiveFiles>,
    mut destination: D,
    rounds: &Receiver<Round>,
    fail: &Sender<anyhow::Error>,
) -> D::Outcome {
    for first in rounds {
        // Pushing opens the mapped files, which is more urgent than unwinding.
        let mut horizon = 0;
        for (bytes, time) in [first].into_iter().chain(rounds.try_iter()) {
            schema.records(&bytes).for_each(|record| engine.push(record));
            horizon = time.max(horizon);
        }
        engine.advance(horizon, &mut destination);
        if let Err(error) = destination.after_round(&mut engine) {
            let _ = fail.send(error);
        }
    }
    let census = engine.finish(&mut destination);
    destination.finish(census)
}
