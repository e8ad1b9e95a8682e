//! Applies each process's records in order of time.

use std::collections::BinaryHeap;
use std::mem;
use std::path::PathBuf;
use std::rc::Rc;

use jitperf_perf_data::{Event, KERNEL_PID, Record, Sample, Schema, Task, kind};
use jitperf_unwind::Machine;
use rustc_hash::FxHashMap;

use crate::backlog::{Awaited, Backlog};
use crate::feed::{Feed, GRACE};
use crate::processes::{Processes, Round};
use crate::queue::{Queued, QueuedMapping};
use crate::stack::{ProcessAt, SampleInput};
use crate::walks::{Join, Walks};
use crate::{
    Census, Files, FrameRole, KnownRuntimes, LocatedCode, Location, MappingFiles, Problem, Sink, Stack,
    Unwound, thread_names,
};

pub struct EngineSettings {
    /// The recording, for findings about it.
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

/// Whether a sample that lacks something may wait for it.
#[derive(Clone, Copy, PartialEq)]
enum Wait {
    IfThereIsTime,
    Never,
}

pub struct Engine {
    settings: EngineSettings,
    files: Box<dyn Files>,
    runtimes: KnownRuntimes,
    /// The records that are not due yet.
    queue: BinaryHeap<Queued>,
    backlog: Backlog,
    pushed: u64,
    /// By pid, the times of the queued records that end an address space.
    endings: FxHashMap<u32, Vec<u64>>,
    /// By thread and cookie, the queued call chains that earlier samples lack.
    deferred: FxHashMap<(u32, u64), Vec<u64>>,
    processes: Processes,
    round: Round,
    stack: Stack,
    walks: Walks,
    census: Census,
}

impl Engine {
    pub fn new(settings: EngineSettings, files: Box<dyn Files>, runtimes: KnownRuntimes) -> Self {
        let log_timeout = match settings.state {
            RecordingState::Live { log_timeout } => log_timeout,
            RecordingState::Finished => 0,
        };
        Self {
            backlog: Backlog::new(log_timeout),
            settings,
            files,
            runtimes,
            queue: BinaryHeap::new(),
            pushed: 0,
            endings: FxHashMap::default(),
            deferred: FxHashMap::default(),
            processes: Processes::default(),
            round: Round::default(),
            stack: Stack::default(),
            walks: Walks::default(),
            census: Census::default(),
        }
    }

    fn is_live(&self) -> bool {
        self.settings.state != RecordingState::Finished
    }

    /// The log is for whichever process has this pid just after `time`.
    pub(crate) fn expect(&mut self, pid: u32, time: u64, feed: Feed) {
        self.processes.expect(pid, time, feed);
    }

    /// Files are opened here, while they are likely to be still there.
    pub fn push(&mut self, record: Record) {
        if self.is_live()
            && let Some(name) = thread_names::translate(&record, &self.settings.schema)
        {
            // A late one might bring back a thread that has ended.
            if name.time >= self.round.now {
                self.push(name);
            }
            return;
        } else if self.is_live() && record.kind() == jitperf_sampler::RECORD_KIND {
            return self.walks.receive(
                &record,
                jitperf_sampler::now(),
                self.settings.machine,
                &self.runtimes,
            );
        }
        let mapped = if record.kind() == kind::SAMPLE { None } else { self.note_arrival(&record) };
        self.pushed += 1;
        self.queue.push(Queued { serial: self.pushed, record, mapped });
    }

    fn note_arrival(&mut self, record: &Record) -> Option<Box<QueuedMapping>> {
        let event = self.settings.schema.event(record);
        if let Some(pid) = pid_ended_by(&event) {
            self.endings.entry(pid).or_default().push(record.time);
        }
        match event {
            Event::Mmap(mmap) if mmap.pid != KERNEL_PID => {
                let MappingFiles { file, log, target } = self.files.mapped(&mmap);
                if let Some(log) = log {
                    self.processes.expect(mmap.pid, record.time, Feed::growing(log));
                }
                return Some(Box::new(QueuedMapping { file, target }));
            }
            Event::DeferredChain(chain) => {
                drop(self.deferred.insert((chain.tid, chain.cookie), chain.addresses().collect()))
            }
            Event::Exit(task) => self.files.exited(task),
            Event::Comm { pid, is_exec: true, .. } => self.files.executed(pid, record.time),
            _ => {}
        }
        None
    }

    /// Applies the records from before `horizon`. No earlier one is to come.
    ///
    /// A sample that lacks something which is likely to come goes into the backlog, with the rest of its process.
    pub fn advance(&mut self, horizon: u64, sink: &mut dyn Sink) {
        self.round = Round { number: self.round.number + 1, now: horizon };
        let wait = if horizon == u64::MAX { Wait::Never } else { Wait::IfThereIsTime };
        for pid in self.backlog.processes() {
            self.resume(pid, wait, sink);
        }
        while self.queue.peek().is_some_and(|next| next.record.time < horizon || horizon == u64::MAX)
            && let Some(queued) = self.queue.pop()
        {
            self.processes.forget_departed(queued.record.time, &self.backlog);
            self.dispatch(queued, wait, sink);
            while let Some(pid) = self.backlog.over_the_limit() {
                self.apply_first_in_line(pid, Wait::Never, sink);
                self.resume(pid, wait, sink);
            }
            self.release_ended(sink);
        }
        self.processes.forget_departed(horizon, &self.backlog);
        self.release_ended(sink);
        let settled = self.backlog.earliest().unwrap_or(horizon);
        self.walks.forget_before(settled);
        sink.settled(settled);
    }

    /// The last horizon. Only the samples that wait are from before it, and have not reached the sinks.
    pub fn horizon(&self) -> u64 {
        self.round.now
    }

    /// Applies a record that has become due, or puts it in line.
    fn dispatch(&mut self, queued: Queued, wait: Wait, sink: &mut dyn Sink) {
        if !self.backlog.is_empty() {
            let event = self.settings.schema.event(&queued.record);
            if let Some(pid) = pid_of(&event).filter(|&pid| self.backlog.holds(pid)) {
                if pid_ended_by(&event).is_none() {
                    return self.backlog.push_back(pid, queued);
                }
                // Nothing more will come for an address space that has ended.
                self.resume(pid, Wait::Never, sink);
            }
        }
        if let Some(pid) = self.apply(&queued, wait, sink) {
            self.backlog.push_back(pid, queued);
        }
    }

    /// Applies a process's line, up to the first sample that still waits.
    fn resume(&mut self, pid: u32, wait: Wait, sink: &mut dyn Sink) {
        while self.apply_first_in_line(pid, wait, sink) {}
    }

    /// False if there is no such record, or if it waits.
    fn apply_first_in_line(&mut self, pid: u32, wait: Wait, sink: &mut dyn Sink) -> bool {
        let Some(queued) = self.backlog.pop_front(pid) else { return false };
        let waits = self.apply(&queued, wait, sink).is_some();
        if waits {
            self.backlog.push_front(pid, queued);
        }
        !waits
    }

    /// Applies all that is left.
    pub fn finish(mut self, sink: &mut dyn Sink) -> Census {
        self.advance(u64::MAX, sink);
        self.processes.end_all().for_each(|feed| self.close(feed, true));
        self.release_ended(sink);
        self.take_census()
    }

    /// The figures since the last call.
    pub fn take_census(&mut self) -> Census {
        let malformed = self.census.malformed.finding(&self.settings.path, Problem::MalformedSamples);
        self.census.add(self.files.take_findings().into_iter().chain(malformed));
        mem::take(&mut self.census)
    }

    /// If the record is a sample that waits, it is not applied, and its pid is returned.
    fn apply(&mut self, queued: &Queued, wait: Wait, sink: &mut dyn Sink) -> Option<u32> {
        let record = &queued.record;
        let (event, time) = (self.settings.schema.event(record), record.time);
        match (&event, queued.mapping(&event)) {
            (Event::Sample(sample), _) => {
                let is_applied = self.apply_sample(record, sample, wait, sink);
                return (!is_applied).then_some(sample.pid);
            }
            (Event::MalformedSample, _) => self.census.malformed.add(record.offset),
            (Event::Mmap(mmap), Some(mapping)) => {
                self.processes.catch_up(mmap.pid, time, self.round, &self.backlog);
                let process = self.processes.get(mmap.pid);
                // A sink finds the runtime in the process, and a converter writes the marker anew.
                if let Some(runtime) = self.runtimes.marked_by(mmap) {
                    process.detection.add(runtime);
                    return None;
                }
                if let Some(target) = queued.mapped.as_ref().and_then(|mapped| mapped.target.as_ref()) {
                    process.target = Some(target.clone());
                }
                if let Some(original) = process.original_of(&mapping) {
                    let record = self.settings.schema.mmap(&original.as_recorded(mmap.pid), time);
                    process.map(original);
                    sink.record(&record, &self.settings.schema.event(&record));
                    return None;
                }
                process.map(mapping);
            }
            (&Event::Comm { pid, tid, name, is_exec }, _) => {
                self.processes.adopt(pid, time);
                if !self.processes.rename(Task { pid, tid }, name, is_exec) && self.is_live() {
                    return None;
                }
            }
            (&Event::Fork { child, parent, inherits: true }, _) => self.fork(child, parent, time),
            (&Event::Exit(task), _) => {
                self.processes.adopt(task.pid, time);
                self.processes.exit(task, time);
                self.walks.forget_thread(task.tid);
            }
            (Event::DeferredChain(chain), _) => drop(self.deferred.remove(&(chain.tid, chain.cookie))),
            (Event::Lost(count), _) => self.census.lost = self.census.lost.saturating_add(*count),
            (Event::Throttle, _) => self.census.throttled += 1,
            _ => {}
        }
        if let Some(pid) = pid_ended_by(&event)
            && let Some(mut times) = self.endings.remove(&pid)
        {
            times.retain(|&other| other > time);
            self.endings.extend((!times.is_empty()).then_some((pid, times)));
        }
        sink.record(record, &event);
        None
    }

    fn fork(&mut self, child: Task, parent: Task, time: u64) {
        if child.pid == parent.pid {
            return self.processes.fork(child, parent);
        }
        self.processes.adopt(child.pid, time);
        if !self.backlog.holds(parent.pid) {
            self.processes.catch_up(parent.pid, time, self.round, &self.backlog);
            return self.processes.fork(child, parent);
        }
        // The parent stands at the time of its waiting sample. The child starts from there, and catches up alone.
        let schema = &self.settings.schema;
        let of_mappings = self.backlog.line(parent.pid).filter(|queued| queued.mapped.is_some());
        let mappings = of_mappings
            .filter_map(|it| Some((it.record.time, it.mapping(&schema.event(&it.record))?)))
            .collect();
        self.processes.fork_ahead(child, parent, mappings, time, self.round);
    }

    /// False if the sample waits.
    fn apply_sample(
        &mut self,
        record: &Record,
        sample: &Sample<'_>,
        wait: Wait,
        sink: &mut dyn Sink,
    ) -> bool {
        let (pid, time) = (sample.pid, sample.time);
        let deferred =
            sample.deferred_cookie().map(|cookie| self.deferred.get(&(sample.tid, cookie)).cloned());
        if matches!(deferred, Some(None)) && self.may_wait(wait, Awaited::CallChain, time) {
            return false;
        }
        match self.walks.join(sample) {
            Join::Missing if self.may_wait(wait, Awaited::Frames, time) => return false,
            Join::Done | Join::Missing => {}
            Join::Overhead => return true,
        }
        let deferred = deferred.flatten().unwrap_or_default();
        self.unwind(sample, &deferred);
        if self.is_live() {
            if self.is_nameless() && self.find_further_logs(pid, time) {
                self.unwind(sample, &deferred);
            }
            if self.waits_for_names(pid, time, wait) {
                return false;
            }
            self.splice_walked_frames(sample);
        }
        let process = self.processes.get(pid);
        let thread = Rc::clone(process.thread(sample.tid));
        let unwound = Unwound { record, sample, stack: &self.stack, thread: &thread, process };
        self.census.count(&unwound, &self.runtimes);
        sink.sample(&unwound);
        true
    }

    fn may_wait(&self, wait: Wait, awaited: Awaited, time: u64) -> bool {
        wait == Wait::IfThereIsTime && self.backlog.has_time(awaited, time, self.round.now)
    }

    fn unwind(&mut self, sample: &Sample<'_>, deferred: &[u64]) {
        self.processes.catch_up(sample.pid, sample.time, self.round, &self.backlog);
        let EngineSettings { schema, machine, locates_as_recorded, .. } = &self.settings;
        let runtimes = &mut self.runtimes;
        let input = SampleInput { sample, attr: &schema.attrs()[sample.event], machine: *machine, deferred };
        let process = self.processes.get(sample.pid);
        if self.settings.state != RecordingState::Finished {
            let endings = self.endings.get(&sample.pid).into_iter().flatten();
            process.lasts_until = endings.fold(self.round.now, |earliest, &time| earliest.min(time));
        }
        let moment = &mut ProcessAt::new(process, sample.time);
        self.stack.unwind(&input, moment, runtimes);
        // The runtime's stage may lead the unwinder further, to the binary of yet another runtime.
        while moment.process.detect_runtimes(runtimes, &self.stack) {
            self.stack.unwind(&input, moment, runtimes);
        }
        if *locates_as_recorded {
            self.stack.locate_as_recorded(&input, moment);
        }
    }

    fn splice_walked_frames(&mut self, sample: &Sample<'_>) {
        let runtimes = self.processes.get(sample.pid).runtimes();
        let role_of = |location: &Location| {
            let mut roles = self.runtimes.readers(runtimes).map(|it| it.role_among_walked_frames(location));
            roles.find(|&role| role != FrameRole::Ordinary).unwrap_or(FrameRole::Ordinary)
        };
        self.walks.splice(sample.tid, &mut self.stack, role_of);
    }

    fn is_nameless(&self) -> bool {
        self.stack.frames.iter().any(|location| matches!(location.code, LocatedCode::Unknown))
    }

    /// Whether the process has gained a log.
    fn find_further_logs(&mut self, pid: u32, time: u64) -> bool {
        let process = self.processes.get(pid);
        if mem::replace(&mut process.searched_in, self.round.number) == self.round.number {
            return false;
        }
        let known = process.feeds.len();
        // Sinks cannot ask: by the time that the sample has waited for a name, the process may be gone.
        if known == 0 && !process.is_sandboxed {
            process.is_sandboxed = self.files.is_sandboxed(pid);
        }
        for log in self.files.unannounced(pid, time) {
            self.processes.expect(pid, time.saturating_sub(1), Feed::growing(log));
        }
        // The first function may run before the dump is there.
        let end = self.endings.get(&pid).and_then(|times| times.iter().min());
        self.processes.adopt(pid, end.copied().unwrap_or(u64::MAX));
        self.processes.get(pid).feeds.len() > known
    }

    /// Whether the process may yet log the code of the current stack, and the sample may wait for that.
    fn waits_for_names(&mut self, pid: u32, time: u64, wait: Wait) -> bool {
        if self.round.now == u64::MAX {
            return false;
        }
        let waits_for_log = self.may_wait(wait, Awaited::Log, time);
        let waits_for_name = self.may_wait(wait, Awaited::Name, time);
        let process = self.processes.get(pid);
        let is_unlogged = self.stack.frames.iter().any(|location| location.is_unlogged());
        let is_from = |feed: &Feed| {
            self.stack.frames.iter().any(|location| match &location.code {
                LocatedCode::Jit { placement, .. } => {
                    placement.function.place_in_dump().map(|it| it.0) == Some(feed.log.path())
                }
                _ => false,
            })
        };
        let is_under_way = |time: u64| self.round.now < time.saturating_add(GRACE);
        let awaits_replay = self.files.has_woken(pid)
            && process
                .feeds
                .iter()
                .filter_map(|feed| feed.borrow().log.replayed_at())
                .min()
                .is_none_or(is_under_way);
        let behind = process.feeds.iter().map(|feed| feed.borrow_mut()).find(|feed| {
            feed.owner == Some((pid, process.id)) && feed.is_behind(time) && (is_unlogged || is_from(feed))
        });
        if (!is_unlogged && behind.is_none()) || self.endings.contains_key(&pid) {
            return false;
        }
        let waits = if behind.is_some() || awaits_replay { waits_for_log } else { waits_for_name };
        behind.into_iter().for_each(|mut feed| feed.was_given_up_on |= !waits);
        waits
    }

    /// Lets go of the processes that have ended.
    #[inline]
    fn release_ended(&mut self, sink: &mut dyn Sink) {
        for feed in mem::take(&mut self.processes.retired).into_iter().filter_map(Rc::into_inner) {
            self.close(feed.into_inner(), true);
        }
        for process in mem::take(&mut self.processes.ended) {
            sink.process_ended(&process);
            if !self.processes.contains(process.pid) {
                self.files.forget(process.pid);
            }
            // A perf map beside a dump repeats it, and is not counted.
            let has_dump = process.feeds.iter().any(|feed| feed.borrow().is_dump());
            for feed in process.feeds.into_iter().filter_map(Rc::into_inner).map(|feed| feed.into_inner()) {
                let is_counted = feed.is_dump() || !has_dump;
                self.close(feed, is_counted);
            }
        }
    }

    fn close(&mut self, mut feed: Feed, is_counted: bool) {
        feed.read(self.round.number, self.round.now, true);
        self.census.functions += if is_counted { feed.functions } else { 0 };
        self.census.add(feed.into_findings());
    }
}

/// A process is taken to end with its first thread, which is only ever too early.
fn pid_ended_by(event: &Event<'_>) -> Option<u32> {
    match *event {
        Event::Comm { pid, is_exec: true, .. } => Some(pid),
        Event::Exit(Task { pid, tid }) if pid == tid => Some(pid),
        _ => None,
    }
}

/// The process whose earlier records must be applied before this one.
fn pid_of(event: &Event<'_>) -> Option<u32> {
    match event {
        Event::Sample(sample) => Some(sample.pid),
        Event::DeferredChain(chain) => Some(chain.pid),
        Event::Mmap(mmap) => Some(mmap.pid),
        Event::Comm { pid, .. } => Some(*pid),
        Event::Fork { child: task, .. } | Event::Exit(task) => Some(task.pid),
        _ => None,
    }
}
