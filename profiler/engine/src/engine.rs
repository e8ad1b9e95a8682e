//! Applies records in order of time.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::mem;
use std::path::PathBuf;
use std::rc::Rc;

use jitperf_perf_data::{Event, KERNEL_PID, Mmap, Record, Sample, Schema, Task, kind};
use jitperf_unwind::Machine;
use rustc_hash::FxHashMap;

use crate::feed::{Feed, GRACE};
use crate::interpreters::python::{Join, Python};
use crate::processes::{Processes, Round};
use crate::stack::{Input, Moment};
use crate::{Census, Code, Files, MappedFile, Mapping, Problem, Sink, Stack, Unwound, thread_names};

/// No sample waits for a name once this many bytes are queued behind it.
const MAX_WAITING_BYTES: usize = 96 << 20;

pub struct Settings {
    /// The recording, for findings about it.
    pub path: PathBuf,
    pub schema: Schema,
    pub machine: Machine,
    /// Whether to fill in [`Stack::as_recorded`].
    pub locates_as_recorded: bool,
    /// How many nanoseconds a sample may wait for a writer that buffers its log.
    pub patience: u64,
}

struct Queued {
    /// Among records of one time, the order of arrival.
    serial: u64,
    record: Record,
    /// For a mapping, its file.
    file: Option<Rc<MappedFile>>,
}

pub struct Engine<F> {
    settings: Settings,
    files: F,
    queue: BinaryHeap<Queued>,
    queued_bytes: usize,
    pushed: u64,
    /// By pid, the times of the queued records that end an address space.
    endings: FxHashMap<u32, Vec<u64>>,
    /// By thread and cookie, the queued call chains that earlier samples lack.
    deferred: FxHashMap<(u32, u64), Vec<u64>>,
    processes: Processes,
    round: Round,
    stack: Stack,
    python: Python,
    census: Census,
}

impl<F: Files> Engine<F> {
    pub fn new(settings: Settings, files: F) -> Self {
        let (queue, endings, deferred, processes, round, stack, census) = Default::default();
        Self {
            settings,
            files,
            queue,
            queued_bytes: 0,
            pushed: 0,
            endings,
            deferred,
            processes,
            round,
            stack,
            python: Python::default(),
            census,
        }
    }

    /// The log is for whichever process has this pid just after `time`.
    pub(crate) fn expect(&mut self, pid: u32, time: u64, feed: Feed) {
        self.processes.expect(pid, time, feed);
    }

    /// Files are opened here, while they are likely to be still there.
    pub fn push(&mut self, record: Record) {
        if F::ARE_RUNNING
            && let Some(name) = thread_names::translate(&record, &self.settings.schema)
        {
            // A late one might bring back a thread that has ended.
            return if name.time >= self.applied_until() {
                self.push(name)
            };
        } else if F::ARE_RUNNING && record.kind() == jitperf_cpython::RECORD_KIND {
            return self.python.receive(&record, jitperf_cpython::now(), self.settings.machine);
        }
        let file = if record.kind() == kind::SAMPLE { None } else { self.note_arrival(&record) };
        self.pushed += 1;
        self.queued_bytes += record.bytes.len();
        self.queue.push(Queued { serial: self.pushed, record, file });
    }

    fn note_arrival(&mut self, record: &Record) -> Option<Rc<MappedFile>> {
        let event = self.settings.schema.event(record);
        if let Some(pid) = pid_ended_by(&event) {
            self.endings.entry(pid).or_default().push(record.time);
        }
        match event {
            Event::Mmap(mmap) if mmap.pid != KERNEL_PID => {
                let file = self.files.mapped(&mmap);
                if let Some(log) = self.files.announced(&mmap, &file) {
                    self.processes.expect(mmap.pid, record.time, Feed::growing(log));
                }
                return Some(file);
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
    /// It stops at a sample whose code is likely to get a name soon, so that sinks see everything in order.
    pub fn advance(&mut self, horizon: u64, sink: &mut impl Sink) {
        self.round = Round { number: self.round.number + 1, now: horizon };
        while self.queue.peek().is_some_and(|next| next.record.time < horizon || horizon == u64::MAX)
            && let Some(queued) = self.queue.pop()
        {
            self.processes.forget_departed(queued.record.time);
            if !self.apply(&queued, sink) {
                return self.queue.push(queued);
            }
            self.queued_bytes -= queued.record.bytes.len();
            self.bury(sink);
        }
        self.processes.forget_departed(horizon);
        self.bury(sink);
    }

    /// Sinks have heard of every record from before this time.
    pub fn applied_until(&self) -> u64 {
        self.queue.peek().map_or(self.round.now, |next| next.record.time.min(self.round.now))
    }

    /// Applies all that is left.
    pub fn finish(mut self, sink: &mut impl Sink) -> Census {
        self.advance(u64::MAX, sink);
        self.processes.end_all().for_each(|feed| self.close(feed, true));
        self.bury(sink);
        self.take_census()
    }

    /// The figures since the last call.
    pub fn take_census(&mut self) -> Census {
        let malformed = self.census.malformed.finding(&self.settings.path, Problem::MalformedSamples);
        self.census.add(self.files.take_findings().into_iter().chain(malformed));
        mem::take(&mut self.census)
    }

    /// False if the record has to wait.
    fn apply(&mut self, Queued { record, file, serial }: &Queued, sink: &mut impl Sink) -> bool {
        let (event, time) = (self.settings.schema.event(record), record.time);
        match (&event, file) {
            (Event::Sample(sample), _) => return self.apply_sample(record, sample, sink),
            (Event::MalformedSample, _) => self.census.malformed.add(record.offset),
            (Event::Mmap(Mmap { pid, range, file_offset, executable, .. }), Some(file)) => {
                self.processes.catch_up(*pid, time, self.round);
                let (file_offset, executable, file) = (*file_offset, *executable, Rc::clone(file));
                let mapping =
                    Mapping { serial: *serial, range: range.clone(), file_offset, executable, file };
                let process = self.processes.get(*pid);
                if let Some(original) = process.original_of(&mapping) {
                    let record = self.settings.schema.mmap(&original.as_recorded(*pid), time);
                    process.map(original);
                    sink.record(&record, &self.settings.schema.event(&record));
                    return true;
                }
                process.map(mapping);
            }
            (&Event::Comm { pid, tid, name, is_exec }, _) => {
                self.processes.adopt(pid, time);
                if !self.processes.rename(Task { pid, tid }, name, is_exec) && F::ARE_RUNNING {
                    return true;
                }
            }
            (&Event::Fork { child, parent, inherits: true }, _) => {
                if child.pid != parent.pid {
                    self.processes.catch_up(parent.pid, time, self.round);
                    self.processes.adopt(child.pid, time);
                }
                self.processes.fork(child, parent);
            }
            (&Event::Exit(task), _) => {
                self.processes.adopt(task.pid, time);
                self.processes.exit(task, time);
                self.python.forget_thread(task.tid);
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
        true
    }

    fn apply_sample(&mut self, record: &Record, sample: &Sample<'_>, sink: &mut impl Sink) -> bool {
        let (pid, time, is_last_round) = (sample.pid, sample.time, self.round.now == u64::MAX);
        let deferred =
            sample.deferred_cookie().map(|cookie| self.deferred.get(&(sample.tid, cookie)).cloned());
        if matches!(deferred, Some(None)) && !is_last_round {
            return false;
        }
        match self.python.join(sample, self.round.now) {
            Join::Done => {}
            Join::Later => return false,
            Join::Overhead => return true,
        }
        let deferred = deferred.flatten().unwrap_or_default();
        self.unwind(sample, &deferred);
        if F::ARE_RUNNING {
            if self.is_nameless() && self.find_further_logs(pid, time) {
                self.unwind(sample, &deferred);
            }
            if !is_last_round && self.waits_for_names(pid, time) {
                return false;
            }
            self.python.splice(sample, &mut self.stack, &mut self.census.python);
        }
        let process = self.processes.get(pid);
        let thread = Rc::clone(process.thread(sample.tid));
        let unwound = Unwound { record, sample, stack: &self.stack, thread: &thread, process };
        self.census.count(&unwound);
        sink.sample(&unwound);
        true
    }

    fn unwind(&mut self, sample: &Sample<'_>, deferred: &[u64]) {
        self.processes.catch_up(sample.pid, sample.time, self.round);
        let Settings { schema, machine, locates_as_recorded, .. } = &self.settings;
        let input = Input { sample, attr: &schema.attrs()[sample.event], machine: *machine, deferred };
        let process = self.processes.get(sample.pid);
        if F::ARE_RUNNING {
            let endings = self.endings.get(&sample.pid).into_iter().flatten();
            process.lasts_until = endings.fold(self.round.now, |earliest, &time| earliest.min(time));
        }
        let moment = &mut Moment::new(process, sample.time);
        self.stack.unwind(&input, moment);
        if *locates_as_recorded {
            self.stack.locate_as_recorded(&input, moment);
        }
    }

    fn is_nameless(&self) -> bool {
        self.stack.frames.iter().any(|location| matches!(location.code, Code::Unknown))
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

    /// Whether the process may yet log the code of the current stack, and there is time and room to wait.
    fn waits_for_names(&mut self, pid: u32, time: u64) -> bool {
        let process = self.processes.get(pid);
        let is_unlogged = self.stack.frames.iter().any(|location| location.is_unlogged());
        let is_from = |feed: &Feed| {
            self.stack.frames.iter().any(|location| match &location.code {
                Code::Jit { placement, .. } => {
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
        let limit = if behind.is_some() || awaits_replay { self.settings.patience } else { GRACE };
        let waits = self.round.now.saturating_sub(time) < limit && self.queued_bytes < MAX_WAITING_BYTES;
        behind.into_iter().for_each(|mut feed| feed.was_given_up_on |= !waits);
        waits
    }

    /// Lets go of the processes that have ended.
    #[inline]
    fn bury(&mut self, sink: &mut impl Sink) {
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

/// The earliest is the greatest, since that is what a heap gives first.
impl Ord for Queued {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.record.time, other.serial).cmp(&(self.record.time, self.serial))
    }
}

impl PartialOrd for Queued {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Queued {
    fn eq(&self, other: &Self) -> bool {
        self.serial == other.serial
    }
}

impl Eq for Queued {}
