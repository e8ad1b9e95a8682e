//! Takes records in any order, and applies those of each process in order of time.
//!
//! This file has the engine's interface. `order` decides when a record is applied, `records` applies all records but
//! samples, `samples` unwinds those, and `late_names` decides whether a sample should wait for a log.

mod late_names;
mod lookahead;
mod order;
mod records;
mod samples;

use std::collections::BinaryHeap;
use std::mem;
use std::path::PathBuf;
use std::rc::Rc;

use jitperf_perf_data::{Event, KERNEL_PID, Record, Schema, kind};
use jitperf_sampler::StackPiece;
use jitperf_unwind::Machine;

use self::lookahead::Lookahead;
use self::order::Wait;
use crate::backlog::Backlog;
use crate::feed::{EngineRound, Feed};
use crate::long_stacks::LongStacks;
use crate::processes::Processes;
use crate::queue::{Queued, QueuedMapping};
use crate::walks::Walks;
use crate::{
    Census, KnownRuntimes, MappingFiles, Problem, ProcessEvent, ProcessFiles, Sink, Stack, thread_names,
};

/// The horizon of the last round, in which every record is due and no sample waits.
const END_OF_TIME: u64 = u64::MAX;

pub struct EngineSettings {
    /// The path by which findings refer to the recording.
    pub path: PathBuf,
    pub schema: Schema,
    pub machine: Machine,
    /// Whether to fill in [`Stack::as_recorded`].
    pub locates_as_recorded: bool,
    pub state: RecordingState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RecordingState {
    /// The processes are running, and may still add to their logs.
    Live {
        /// How many nanoseconds a sample may wait for a writer that buffers its log.
        log_timeout: u64,
    },
    /// The recording and all its logs are complete.
    Finished,
}

impl EngineSettings {
    fn is_live(&self) -> bool {
        matches!(self.state, RecordingState::Live { .. })
    }
}

pub struct Engine {
    settings: EngineSettings,
    files: Box<dyn ProcessFiles>,
    runtimes: KnownRuntimes,
    /// The records that are not due yet.
    queue: BinaryHeap<Queued>,
    /// The serial number of the last record that was queued.
    last_serial: u64,
    lookahead: Lookahead,
    /// The records that are due, but wait.
    backlog: Backlog,
    processes: Processes,
    round: EngineRound,
    /// The stack of the current sample. It is kept so that its buffers are reused.
    stack: Stack,
    walks: Walks,
    long_stacks: LongStacks,
    census: Census,
}

impl Engine {
    pub fn new(settings: EngineSettings, files: Box<dyn ProcessFiles>, runtimes: KnownRuntimes) -> Self {
        let log_timeout = match settings.state {
            RecordingState::Live { log_timeout } => log_timeout,
            RecordingState::Finished => 0,
        };
        Self {
            settings,
            files,
            runtimes,
            queue: BinaryHeap::new(),
            last_serial: 0,
            lookahead: Lookahead::default(),
            backlog: Backlog::new(log_timeout),
            processes: Processes::default(),
            round: EngineRound::default(),
            stack: Stack::default(),
            walks: Walks::default(),
            long_stacks: LongStacks::default(),
            census: Census::default(),
        }
    }

    /// Adds a log for whichever process has this pid just after `time`.
    pub(crate) fn add_log(&mut self, pid: u32, time: u64, feed: Feed) {
        self.processes.add_log(pid, time, feed);
    }

    /// Queues a record. The file of a mapping is opened at once, while it is likely to be still there.
    pub fn push(&mut self, record: Record) {
        if !self.settings.is_live() {
            self.enqueue(record);
        } else if let Some(renaming) = thread_names::translate(&record, &self.settings.schema) {
            // A name that comes too late might bring back a thread that has ended.
            if renaming.time >= self.round.now {
                self.enqueue(renaming);
            }
        } else if record.kind() == jitperf_sampler::RECORD_KIND {
            let now = jitperf_sampler::now();
            match StackPiece::parse(&record.bytes) {
                Some(piece) => self.long_stacks.receive(piece, now),
                None => self.walks.receive(&record, now),
            }
        } else {
            self.enqueue(record);
        }
    }

    fn enqueue(&mut self, record: Record) {
        let mapped = if record.kind() == kind::SAMPLE { None } else { self.note_arrival(&record) };
        self.last_serial += 1;
        self.queue.push(Queued { serial: self.last_serial, record, mapped });
    }

    /// Does what cannot wait until the record is due. For a mapping, returns what lies behind it.
    fn note_arrival(&mut self, record: &Record) -> Option<Box<QueuedMapping>> {
        let event = self.settings.schema.event(record);
        self.lookahead.note_queued(&event, record.time);
        if let Some(process_event) = ProcessEvent::of(&event) {
            self.files.note_process_event(process_event, record.time);
        }

        let Event::Mmap(mmap) = event else { return None };
        if mmap.pid == KERNEL_PID {
            return None;
        }
        let MappingFiles { file, log, target } = self.files.open_mapping(&mmap);
        if let Some(log) = log {
            self.processes.add_log(mmap.pid, record.time, Feed::growing(log));
        }
        Some(Box::new(QueuedMapping { file, target }))
    }

    /// Applies the records from before `horizon`. The caller promises that no earlier record is to come.
    ///
    /// A sample that lacks something which is likely to come goes into the backlog, with the rest of its process.
    pub fn advance(&mut self, horizon: u64, sink: &mut dyn Sink) {
        self.round = EngineRound { number: self.round.number + 1, now: horizon };
        let wait = if horizon == END_OF_TIME { Wait::Never } else { Wait::UntilTimeout };
        for pid in self.backlog.waiting_pids() {
            self.resume(pid, wait, sink);
        }
        while let Some(queued) = self.pop_due() {
            self.processes.forget_exited(queued.record.time, &self.backlog);
            self.apply_or_hold_back(queued, wait, sink);
            self.keep_backlog_within_limit(wait, sink);
            self.release_ended(sink);
        }
        self.processes.forget_exited(horizon, &self.backlog);
        self.release_ended(sink);

        let settled = self.backlog.earliest_time().unwrap_or(horizon);
        self.walks.forget_before(settled);
        self.long_stacks.forget_before(settled);
        sink.settled(settled);
    }

    /// The last horizon. Of the samples from before it, only those that wait have not reached the sink.
    pub fn horizon(&self) -> u64 {
        self.round.now
    }

    /// Applies all records that are left, and ends all processes.
    pub fn finish(mut self, sink: &mut dyn Sink) -> Census {
        self.advance(END_OF_TIME, sink);
        for unclaimed in self.processes.end_all() {
            self.census.functions += self.close_log(unclaimed);
        }
        self.release_ended(sink);
        self.take_census()
    }

    /// Returns the figures since the last call.
    pub fn take_census(&mut self) -> Census {
        let malformed = self.census.malformed.finding(&self.settings.path, Problem::MalformedSamples);
        self.census.add_findings(self.files.take_findings());
        self.census.add_findings(malformed);
        mem::take(&mut self.census)
    }

    /// Tells the sink of the processes that have ended, and closes the logs that no process has any more.
    #[inline]
    fn release_ended(&mut self, sink: &mut dyn Sink) {
        for shared in mem::take(&mut self.processes.superseded_logs) {
            if let Some(feed) = Rc::into_inner(shared) {
                self.census.functions += self.close_log(feed.into_inner());
            }
        }
        for mut process in mem::take(&mut self.processes.ended) {
            if process.has_exited() {
                process.exit_status = self.files.take_ending(process.pid).and_then(|ending| ending.status());
            }
            sink.process_ended(&process);
            if !self.processes.contains(process.pid) {
                self.files.forget_process(process.pid);
            }
            let has_dump = process.feeds.iter().any(|feed| feed.borrow().is_dump());
            for feed in process.feeds.into_iter().filter_map(Rc::into_inner) {
                // A perf map beside a dump only repeats the dump's functions.
                let is_repetition = has_dump && !feed.borrow().is_dump();
                let functions = self.close_log(feed.into_inner());
                if !is_repetition {
                    self.census.functions += functions;
                }
            }
        }
    }

    /// Reads a log to its end and takes its findings. Returns how many functions were read while it grew.
    fn close_log(&mut self, mut feed: Feed) -> u64 {
        feed.read_to_end(self.round.now);
        let functions = feed.functions;
        self.census.add_findings(feed.into_findings());
        functions
    }
}
