//! Has each sample of a Python thread stop that thread, so that its frames can be read.
//!
//! An inherited event can signal only one thread, so each Python thread gets events of its own. None signals in the
//! kernel, where that would interrupt system calls. The preload library handles the signal, or a [`Tracer`].

mod tracer;
mod warnings;

use std::io;
use std::sync::Arc;

use jitperf_perf_data::{Event, Task};
use jitperf_runtimes::OutsideWalker;
use jitperf_target::procfs;
use rustc_hash::FxHashMap;

use self::tracer::Tracer;
use self::warnings::{FRAMES, Warnings};
use super::Request;
use super::channel::Channel;
use crate::sys::{Mailbox, PerfEvent, ptrace};
use crate::{RecordOptions, machine};

/// In Hz. A stop costs much more than a signal does.
const ATTACHED_FREQUENCY: u32 = 99;
/// In nanoseconds. A library's data is mapped a little after its code.
const LOADING: u64 = 2_000_000;

pub(crate) struct Pythons {
    mailbox: Arc<Mailbox>,
    is_attached: bool,
    reads_from_outside: bool,
    /// With the interpreter, if it is read from outside.
    processes: FxHashMap<u32, Option<Arc<dyn OutsideWalker>>>,
    /// Those that may have become Python, and when to look.
    candidates: FxHashMap<u32, u64>,
    /// The threads that are still to get events.
    new: Vec<Task>,
    threads: FxHashMap<u32, Walked>,
    /// After `threads`, so that no signal is sent once it is gone.
    tracer: Option<Tracer>,
    buffer: Vec<u8>,
    pub(crate) warnings: Warnings,
}

struct Walked {
    pid: u32,
    since: u64,
    events: Vec<PerfEvent>,
}

impl Pythons {
    pub(super) fn new(options: &RecordOptions, attached: &[u32]) -> io::Result<Self> {
        let lanes = 2 * machine::listed_cpus().len() + 8;
        let (processes, new, threads, tracer, buffer, warnings) = Default::default();
        let mut pythons = Self {
            mailbox: Arc::new(Mailbox::new(lanes)?),
            is_attached: !attached.is_empty(),
            reads_from_outside: !attached.is_empty() || options.wall,
            processes,
            candidates: attached.iter().map(|&pid| (pid, 0)).collect(),
            new,
            threads,
            tracer,
            buffer,
            warnings,
        };
        pythons.examine_candidates();
        Ok(pythons)
    }

    pub(super) fn frequency(&self, options: &RecordOptions) -> u32 {
        options.frequency.unwrap_or(if self.processes.is_empty() { 999 } else { ATTACHED_FREQUENCY })
    }

    /// The variable that leads the preload library to us.
    pub(crate) fn variable(&self) -> (&'static str, String) {
        (jitperf_sampler::MAILBOX_VARIABLE, self.mailbox.address())
    }

    pub(super) fn interpreter(&self, pid: u32) -> Option<&Arc<dyn OutsideWalker>> {
        self.processes.get(&pid)?.as_ref()
    }

    pub(super) fn are_any_walked(&self) -> bool {
        !self.threads.is_empty()
    }

    /// Whether the thread had events of its own at that time.
    pub(super) fn is_walked(&self, tid: u32, time: u64) -> bool {
        self.threads.get(&tid).is_some_and(|thread| thread.since <= time)
    }

    /// Whether it is a word to us, and no part of the recording.
    pub(super) fn is_announcement(&self, event: &Event<'_>) -> bool {
        matches!(event, Event::Mmap(mmap) if mmap.path.starts_with(self.mailbox.name.as_bytes()))
    }

    pub(super) fn observe(&mut self, event: &Event<'_>) {
        match *event {
            Event::Mmap(ref mmap) if self.is_announcement(event) => {
                let is_refusal = mmap.file_offset != 0;
                let python =
                    (is_refusal || self.reads_from_outside).then(|| self.examine(mmap.pid)).flatten();
                if !is_refusal {
                    self.add(mmap.pid, python);
                }
            }
            // A program is whole only some time after its `exec`: by when it maps a library.
            Event::Mmap(ref mmap)
                if self.is_attached
                    && !self.processes.contains_key(&mmap.pid)
                    && (jitperf_runtimes::in_file_named(&String::from_utf8_lossy(mmap.path)).is_some()
                        || mmap.path.windows(6).any(|part| part == b"/libc.")) =>
            {
                self.candidates.insert(mmap.pid, jitperf_sampler::now() + LOADING);
            }
            Event::Fork { child, parent, .. } => match self.processes.get(&parent.pid).cloned() {
                Some(python) => {
                    self.processes.insert(child.pid, python);
                    self.new.push(child);
                }
                None => _ = self.processes.remove(&child.pid),
            },
            Event::Comm { pid, is_exec: true, .. } if self.processes.remove(&pid).is_some() => {
                self.new.retain(|task| task.pid != pid);
                self.threads.retain(|_, thread| thread.pid != pid);
            }
            Event::Exit(task) if self.processes.contains_key(&task.pid) => {
                self.new.retain(|&other| other != task);
                self.threads.remove(&task.tid);
                let mut others =
                    self.threads.values().map(|it| it.pid).chain(self.new.iter().map(|it| it.pid));
                if !others.any(|pid| pid == task.pid) {
                    self.processes.remove(&task.pid);
                }
            }
            _ => {}
        }
    }

    fn examine(&mut self, pid: u32) -> Option<Arc<dyn OutsideWalker>> {
        for loaded in jitperf_runtimes::in_process(pid) {
            if let Some(walker) = loaded.runtime.walker(&loaded) {
                return walker.map_err(|cause| self.warnings.unknown(pid, &loaded.path, cause)).ok();
            }
        }
        None
    }

    fn examine_candidates(&mut self) {
        let now = jitperf_sampler::now();
        for (pid, _) in Vec::from_iter(self.candidates.extract_if(|_, due| *due <= now)) {
            self.examine(pid).into_iter().for_each(|python| self.add(pid, Some(python)));
        }
    }

    fn add(&mut self, pid: u32, python: Option<Arc<dyn OutsideWalker>>) {
        self.processes.insert(pid, python);
        self.new.extend(procfs::threads(pid).unwrap_or_default().into_iter().map(|tid| Task { pid, tid }));
    }

    /// Gives events to the threads that there are now. Later ones are in the kernel's records.
    pub(super) fn follow_all_threads(&mut self, request: &Request, channels: &[Channel]) {
        self.processes.clone().into_iter().for_each(|(pid, python)| self.add(pid, python));
        self.follow_new_threads(request, channels);
    }

    /// Gives events to the threads that have appeared.
    pub(super) fn follow_new_threads(&mut self, request: &Request, channels: &[Channel]) {
        self.examine_candidates();
        for task in std::mem::take(&mut self.new) {
            match self.follow(task, request, channels) {
                Err(error) if error.raw_os_error() != Some(libc::ESRCH) && procfs::is_running(task.tid) => {
                    self.warnings.refused(FRAMES, task.pid, &error);
                }
                _ => {}
            }
        }
    }

    fn follow(&mut self, Task { pid, tid }: Task, request: &Request, channels: &[Channel]) -> io::Result<()> {
        if self.threads.contains_key(&tid) {
            return Ok(());
        }
        let signal = if self.is_attached { ptrace::SIGNAL } else { jitperf_sampler::SIGNAL };
        // Its frames could not be read, and `sigwait` or a `signalfd` would take a sample for the program's signal.
        if self.is_attached
            && procfs::status(tid).is_some_and(|status| status.sigblk >> (signal - 1) & 1 == 1)
        {
            return Ok(());
        }
        let (mut events, mut followers) = (Vec::new(), Vec::new());
        for channel in channels {
            let open = |leader: Option<&PerfEvent>| {
                let attributes = |ends_at_exec| request.own_samples(leader.is_some(), ends_at_exec);
                let open = |attributes| PerfEvent::open_beside(leader, attributes, tid, channel.cpu);
                // Linux 5.13 and later take the event away at an `exec`, before we hear of that.
                let event = open(attributes(true)).or_else(|_| open(attributes(false)))?;
                event.write_to(&channel.events[0]).map(|()| event)
            };
            let event = open(None)?;
            event.signal(tid, signal)?;
            followers.extend(request.kernel.then(|| open(Some(&event))).transpose()?);
            events.push(event);
        }
        if let Some(python) = self.interpreter(pid).cloned().filter(|_| self.is_attached) {
            let tracer = self.tracer.take().map_or_else(|| Tracer::start(Arc::clone(&self.mailbox)), Ok)?;
            self.tracer.insert(tracer).seize(pid, tid, python)?;
        }
        events.iter().try_for_each(PerfEvent::enable)?;
        // A follower that outlives its leader would run on alone.
        events.splice(..0, followers);
        self.threads.insert(tid, Walked { pid, since: jitperf_sampler::now(), events });
        Ok(())
    }

    /// Leaves every process as it was.
    pub(super) fn stop(&mut self) {
        self.threads.values_mut().for_each(|thread| thread.events.clear());
        self.tracer = None;
    }

    /// Appends the walkers' messages.
    pub(super) fn drain(&mut self, out: &mut Vec<u8>) {
        self.mailbox.lanes().drain(&mut self.buffer, |mut bytes| {
            // A program with a stray pointer may have written here.
            while let Some(message) = jitperf_sampler::WalkerMessage::split_off(&mut bytes) {
                out.extend_from_slice(message);
            }
        });
    }
}
