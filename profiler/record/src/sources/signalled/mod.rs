//! Samples that also send their thread a signal, so that its interpreted frames are read at the same moment.
//!
//! An inherited event can signal only one thread, so each thread of an interpreter gets events of its own. They write
//! to the rings of the source [`perf`](super::perf). No sample in the kernel sends the signal, since that would
//! interrupt system calls.
//!
//! In a command, the preload library handles the signal. In a process that we have attached to, a [`FrameTracer`] does.
//! Both leave the frames in the [`Mailbox`].

mod pause;
mod tracer;

use std::sync::Arc;
use std::{io, mem};

use anyhow::Result;
use jitperf_perf_data::{Event, Mmap, Task};
use jitperf_sampler::READY_OFFSET;
use jitperf_sampler::timer::Coverage;
use jitperf_target::procfs;
use rustc_hash::FxHashMap;

use self::pause::Pause;
use self::tracer::{FrameTracer, Tracee};
use super::interpreter::ProcessInterpreter;
use super::perf::{SampleEvents, ThreadEvents};
use super::round::Round;
use super::tasks::{TaskEvent, Tasks};
use super::tracer_thread::TracerThread;
use super::{EventDescription, Opening, SharedState, Source};
use crate::sys::{Mailbox, ptrace};
use crate::{Messages, attach, clock};

/// In nanoseconds. A library's data is mapped a little after its code, so a search for an interpreter waits so long.
const LOADING_TIME: u64 = 2_000_000;

struct SignalledSource {
    event: EventDescription,
    perf_events: SampleEvents,
    mailbox: Arc<Mailbox>,
    is_attached: bool,
    /// Whether a process with timers of its own needs nothing from this source.
    leaves_timed_processes: bool,
    /// Whether such a process needs no samples in the kernel from this source.
    leaves_kernel_to_timers: bool,
    /// Whether the recorder reads frames too, and so must find each interpreter itself.
    reads_from_outside: bool,
    /// By pid, when to search a process that may have become an interpreter.
    due_searches: FxHashMap<u32, u64>,
    /// The threads that are still to get events.
    new_threads: Vec<Task>,
    /// By tid.
    thread_events: FxHashMap<u32, ThreadEvents>,
    /// This field comes after `thread_events`, so that no signal is sent once the tracer has been dropped.
    tracer: Option<TracerThread<FrameTracer>>,
    pause: Pause,
}

pub(super) fn open(opening: &mut Opening<'_>, _: &mut Messages) -> Result<Option<Box<dyn Source>>> {
    let (Some(event), Some(perf_events)) = (&opening.event, &opening.perf_events) else { return Ok(None) };
    let is_attached = !opening.attached.is_empty();
    Ok(Some(Box::new(SignalledSource {
        event: event.clone(),
        perf_events: perf_events.clone(),
        mailbox: Arc::clone(opening.mailbox),
        is_attached,
        leaves_timed_processes: opening.timers_of_interpreters == Coverage::All,
        leaves_kernel_to_timers: opening.timers_of_interpreters == Coverage::Kernel,
        reads_from_outside: is_attached || opening.options.wall,
        due_searches: FxHashMap::default(),
        new_threads: Vec::new(),
        thread_events: FxHashMap::default(),
        tracer: None,
        pause: Pause::default(),
    })))
}

impl Source for SignalledSource {
    /// These samples replace those of the inherited events, and get periods in the same unit.
    fn describe(&self) -> EventDescription {
        self.event.clone()
    }

    fn attach(&mut self, processes: &[u32], shared: &mut SharedState) -> io::Result<()> {
        for &pid in processes {
            if shared.tasks.is_interpreted(pid) {
                self.new_threads.extend(attach::tasks(pid));
            }
        }
        self.signal_new_threads(shared);
        Ok(())
    }

    fn drain(&mut self, round: &mut Round, shared: &mut SharedState, _: &mut Vec<u8>) {
        if !round.is_last {
            self.run_due_searches(shared);
            self.signal_new_threads(shared);
            self.pause.update(round.now, shared, &self.perf_events);
        }
    }

    /// The preload library announces an interpreter by mapping the mailbox.
    fn is_private(&self, event: &Event<'_>) -> bool {
        matches!(event, Event::Mmap(mmap) if mmap.path.starts_with(self.mailbox.name.as_bytes()))
    }

    fn observe(&mut self, event: &TaskEvent<'_>, shared: &mut SharedState) {
        for tid in &event.ended_threads {
            self.thread_events.remove(tid);
        }
        match &event.event {
            Event::Mmap(mmap) if self.is_private(&event.event) => self.receive_announcement(mmap, shared),
            Event::Mmap(mmap) if self.is_attached => self.schedule_search(mmap, &shared.tasks),
            Event::Fork { child, .. } if shared.tasks.is_interpreted(child.pid) => {
                self.new_threads.push(*child)
            }
            _ => {}
        }
        self.pause.observe(event);
    }

    fn stop(&mut self) -> io::Result<()> {
        self.thread_events.clear();
        self.tracer = None;
        Ok(())
    }
}

impl SignalledSource {
    fn receive_announcement(&mut self, mmap: &Mmap<'_>, shared: &mut SharedState) {
        if mmap.file_offset != READY_OFFSET {
            // The process cannot read its own frames. Our search finds the same cause, and warns of it.
            ProcessInterpreter::find(mmap.pid, &mut shared.warnings);
        } else if self.reads_from_outside {
            let interpreter = ProcessInterpreter::find(mmap.pid, &mut shared.warnings);
            self.add_process(mmap.pid, interpreter, &mut shared.tasks);
        } else {
            self.add_process(mmap.pid, None, &mut shared.tasks);
        }
    }

    /// A program is not wholly mapped at its `exec`, but it is by the time that it maps a library such as libc.
    fn schedule_search(&mut self, mmap: &Mmap<'_>, tasks: &Tasks) {
        let path = String::from_utf8_lossy(mmap.path);
        let is_libc = path.contains("/libc.");
        let is_runtime = jitperf_runtimes::in_file_named(&path).is_some();
        if !tasks.is_interpreted(mmap.pid) && (is_libc || is_runtime) {
            self.due_searches.insert(mmap.pid, clock::now() + LOADING_TIME);
        }
    }

    fn run_due_searches(&mut self, shared: &mut SharedState) {
        let now = clock::now();
        let due: Vec<u32> = self.due_searches.extract_if(|_, due| *due <= now).map(|(pid, _)| pid).collect();
        for pid in due {
            if let Some(interpreter) = ProcessInterpreter::find(pid, &mut shared.warnings) {
                self.add_process(pid, Some(interpreter), &mut shared.tasks);
            }
        }
    }

    /// Queues the threads that the process has now. The kernel's records tell of later threads.
    fn add_process(&mut self, pid: u32, interpreter: Option<ProcessInterpreter>, tasks: &mut Tasks) {
        tasks.set_interpreted(pid, interpreter);
        self.new_threads.extend(attach::tasks(pid));
    }

    fn signal_new_threads(&mut self, shared: &mut SharedState) {
        for task in mem::take(&mut self.new_threads) {
            // The process may have ended or called `exec` since the thread was queued.
            if !shared.tasks.is_interpreted(task.pid) || self.thread_events.contains_key(&task.tid) {
                continue;
            }
            if shared.timed.is_traced(task.pid)
                || (self.leaves_timed_processes && shared.timed.has_timers(task.pid))
            {
                continue;
            }
            if let Err(error) = self.signal_thread(task, shared)
                && error.raw_os_error() != Some(libc::ESRCH)
                && procfs::is_running(task.tid)
            {
                let frames = match shared.tasks.interpreter(task.pid) {
                    Some(interpreter) => format!("{}'s frames", interpreter.name),
                    None => "interpreted frames".into(),
                };
                shared.warnings.cannot_read(&frames, task.pid, &error);
            }
        }
    }

    fn signal_thread(
        &mut self,
        task: Task,
        SharedState { tasks, timed, .. }: &mut SharedState,
    ) -> io::Result<()> {
        // No frames could be read of a traced thread that blocks the signal, and its `sigwait` or `signalfd` would
        // take a sample for a signal of the program's.
        if self.is_attached && tracer::blocks_signal(task.tid) {
            return Ok(());
        }
        let signal = if self.is_attached { ptrace::PERF_SIGNAL } else { jitperf_sampler::SIGNAL };
        let wants_kernel = !(self.leaves_kernel_to_timers && timed.has_timers(task.pid));
        let events = self.perf_events.open_for_thread(task.tid, signal, wants_kernel)?;
        if self.is_attached
            && let Some(interpreter) = tasks.interpreter(task.pid)
        {
            let tracer = match &mut self.tracer {
                Some(tracer) => tracer,
                absent => absent.insert(TracerThread::start(FrameTracer::new(Arc::clone(&self.mailbox)))?),
            };
            tracer.seize(Tracee { task, interpreter: interpreter.clone() })??;
        }
        events.enable()?;
        self.thread_events.insert(task.tid, events);
        tasks.set_signalled(task, clock::now());
        Ok(())
    }
}
