//! The thread that runs the engine. The rings are drained on another thread, so that reading a large symbol table or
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
use jitperf_perf_data::Record;

use self::buffers::{BATCH, Buffers};
pub(crate) use self::destination::{Analysed, Watched};
pub use self::destination::{Destination, Progress};
pub(crate) use self::recording::{Recorded, RecordingWriter};
use crate::clock;
use crate::sources::Sampler;

/// Records are handed over at least this often.
pub(crate) const LONGEST_ROUND: Duration = Duration::from_millis(100);

const ENGINE_DIED: &str = "the engine has died, which is a fault in jitperf";

/// What the engine's thread is told.
enum EngineMessage {
    /// No record from before `horizon` is to come.
    Records { bytes: Bytes, horizon: u64 },
    /// The program and its sampling have both ended well.
    Success,
}

/// The sampling thread's handle on the engine's thread. `T` is the outcome of the destination.
pub(crate) struct EngineThread<'scope, T> {
    messages: Sender<EngineMessage>,
    /// The engine's thread has the only sender, so this channel also shows that the thread has died.
    failures: Receiver<anyhow::Error>,
    thread: ScopedJoinHandle<'scope, Option<Analysed<T>>>,
    buffers: Buffers,
    last_batch: Instant,
}

/// What the engine's thread works with.
pub(crate) struct EngineParts<D> {
    pub(crate) settings: EngineSettings,
    pub(crate) files: LiveFiles,
    pub(crate) destination: Watched<D>,
}

impl<'scope, T: Send + 'scope> EngineThread<'scope, T> {
    /// The engine's parts cannot move between threads, so `make_parts` runs on the new thread. This waits for it.
    pub(crate) fn start<D: Destination<Outcome = T>>(
        scope: &'scope Scope<'scope, '_>,
        make_parts: impl FnOnce() -> Result<EngineParts<D>> + Send + 'scope,
    ) -> Result<Self> {
        let (messages, incoming_messages) = mpsc::channel();
        let (outgoing_failures, failures) = mpsc::channel();
        let (outgoing_start_error, start_error) = mpsc::channel();
        let thread =
            thread::Builder::new().name("engine".into()).spawn_scoped(scope, move || match make_parts() {
                Ok(parts) => {
                    drop(outgoing_start_error);
                    Some(run_engine(parts, &incoming_messages, &outgoing_failures))
                }
                Err(error) => {
                    let _ = outgoing_start_error.send(error);
                    None
                }
            })?;
        if let Ok(error) = start_error.recv() {
            return Err(error);
        }
        Ok(Self { messages, failures, thread, buffers: Buffers::new(), last_batch: Instant::now() })
    }
}

impl<T> EngineThread<'_, T> {
    /// Adds a record that the recorder has made itself.
    pub(crate) fn add(&mut self, record: &Record) {
        self.buffers.current.extend_from_slice(&record.bytes);
    }

    /// Whether the engine has fallen so far behind that no more records should be taken for now.
    pub(crate) fn is_far_behind(&self) -> bool {
        !self.buffers.has_room()
    }

    /// Takes the sampler's new records, and hands them over if a batch is due.
    pub(crate) fn drain(&mut self, sampler: &mut Sampler) {
        // A mapping's record is written before its code can run, so all that a sample needs is there by now.
        let horizon = clock::now();
        let is_urgent = sampler.drain(&mut self.buffers.current);
        if is_urgent || self.buffers.current.len() >= BATCH || self.last_batch.elapsed() >= LONGEST_ROUND {
            self.last_batch = Instant::now();
            // `check` notices if the engine has died.
            let _ = self.messages.send(EngineMessage::Records { bytes: self.buffers.take(), horizon });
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

    /// Hands over the last records, and waits for the engine. `is_success` goes to [`Destination::finish`].
    pub(crate) fn finish(mut self, is_success: bool) -> Result<Analysed<T>> {
        let _ = self.messages.send(EngineMessage::Records { bytes: self.buffers.take(), horizon: 0 });
        if is_success {
            let _ = self.messages.send(EngineMessage::Success);
        }
        drop(self.messages);
        self.thread.join().ok().flatten().context(ENGINE_DIED)
    }
}

fn run_engine<D: Destination>(
    parts: EngineParts<D>,
    messages: &Receiver<EngineMessage>,
    failures: &Sender<anyhow::Error>,
) -> Analysed<D::Outcome> {
    let EngineParts { settings, files, mut destination } = parts;
    let schema = settings.schema.clone();
    let mut engine = Engine::new(settings, Box::new(files), jitperf_runtimes::for_engine());
    let mut latest_horizon = 0;
    let mut is_success = false;
    for first in messages {
        // Pushing opens the mapped files, which is more urgent than unwinding. So all waiting batches are pushed first.
        for message in [first].into_iter().chain(messages.try_iter()) {
            match message {
                EngineMessage::Records { bytes, horizon } => {
                    for record in schema.records(&bytes) {
                        engine.push(record);
                    }
                    latest_horizon = latest_horizon.max(horizon);
                }
                EngineMessage::Success => is_success = true,
            }
        }
        engine.advance(latest_horizon, &mut destination);
        if let Err(error) = destination.after_round(&mut engine) {
            let _ = failures.send(error);
        }
    }
    let census = engine.finish(&mut destination);
    destination.finish(census, is_success)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use jitperf_engine::Sink;
    use jitperf_perf_data::{Attr, Schema};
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
            Ok(EngineParts { settings, files, destination })
        };
        thread::scope(|scope| {
            let analysis = EngineThread::start(scope, make).unwrap();
            analysis.check().unwrap();
            analysis.messages.send(EngineMessage::Records { bytes: Bytes::new(), horizon: 1 }).unwrap();
            while !analysis.thread.is_finished() {
                thread::yield_now();
            }
            assert_eq!(analysis.check().unwrap_err().to_string(), ENGINE_DIED);
            assert_eq!(analysis.finish(true).err().unwrap().to_string(), ENGINE_DIED);
        });
    }
}
