//! Finds the processes that use the CPU and have made no timers, and hands them to the tracer.
//!
//! Those are static programs, Go's and musl's, programs whose environment was cleared, and all that we attach to.

use std::sync::Arc;
use std::time::Duration;

use jitperf_code::text::printable;
use jitperf_perf_data::Event;
use jitperf_sampler::timer::TimerSettings;
use jitperf_target::procfs::{self, MemoryMap};
use rustc_hash::FxHashMap;

use super::plan::{Plan, Tracing};
use super::searches::Searches;
use super::tracer::{Obstacle, TimerTracer, TraceRequest, is_glibcs_loader};
use crate::clock;
use crate::setup::shim;
use crate::sources::SharedState;
use crate::sources::interpreter::ProcessInterpreter;
use crate::sources::pace::Pace;
use crate::sources::round::Wakeups;
use crate::sources::tasks::TaskEvent;
use crate::sources::tracer_thread::TracerThread;
use crate::sys::{self, Mailbox, ptrace};

pub(super) const MILLISECOND: u64 = 1_000_000;
/// A child that has used less CPU time may only be on its way to an `exec`, perhaps under a debugger of the program's.
const FIRST_LOOK: u64 = 2 * MILLISECOND;
/// So much CPU time lets glibc's loader map the preload library.
pub(super) const TIME_TO_LOAD: u64 = 20 * MILLISECOND;
/// So much more lets the constructors of the largest programs run, which come before the library's.
const TIME_TO_CONSTRUCT: u64 = 200 * MILLISECOND;
/// Where the tracer was lately needed for one process, as in a build, the next must be found soon.
const BUSY_TIME: u64 = 500 * MILLISECOND;
const LOOK_INTERVAL: u64 = 3 * MILLISECOND;

pub(super) struct Untimed {
    tracing: Tracing,
    settings: TimerSettings,
    mailbox: Arc<Mailbox>,
    /// Whether no other source samples a process that cannot be traced.
    is_only_source: bool,
    /// By pid, the processes that may yet make timers.
    candidates: FxHashMap<u32, Candidate>,
    searches: Searches,
    /// The process that we have started, whose end the wrapper collects.
    command: Option<u32>,
    /// Whether the command is still to be looked at for the first time.
    is_command_new: bool,
    tracer: Option<TracerThread<TimerTracer>>,
    /// When the tracer last got a process.
    last_start: u64,
    pace: Pace,
}

struct Candidate {
    /// Its CPU time when it started its program.
    start: u64,
    /// After how much more it is looked at next.
    patience: u64,
}

impl Untimed {
    pub(super) fn new(plan: &Plan, mailbox: &Arc<Mailbox>, is_only_source: bool) -> Self {
        Self {
            tracing: plan.tracing,
            settings: plan.settings,
            mailbox: Arc::clone(mailbox),
            is_only_source,
            candidates: FxHashMap::default(),
            searches: Searches::default(),
            command: None,
            is_command_new: false,
            tracer: None,
            last_start: 0,
            pace: Pace::new(LOOK_INTERVAL),
        }
    }

    pub(super) fn add(&mut self, pid: u32) {
        if self.tracing != Tracing::Nothing && self.command.is_some() {
            self.searches.add(pid);
        }
        if self.tracing == Tracing::Everything || self.is_only_source {
            let start = sys::cpu_time_of(pid).unwrap_or(0);
            // The time that an earlier program was given to load is not the new program's.
            let patience =
                self.candidates.get(&pid).map_or(FIRST_LOOK, |earlier| earlier.patience.min(FIRST_LOOK));
            self.candidates.insert(pid, Candidate { start, patience });
        }
    }

    /// The sooner a static command is traced, the less likely it is to be in a system call that a stop cuts short.
    pub(super) fn add_command(&mut self, pid: u32) {
        self.command = Some(pid);
        self.add(pid);
        if let Some(candidate) = self.candidates.get_mut(&pid) {
            candidate.patience = 0;
            self.is_command_new = true;
        }
    }

    pub(super) fn attach(&mut self, pid: u32, shared: &mut SharedState) {
        let is_wanted = match self.tracing {
            Tracing::Interpreters => shared.tasks.is_interpreted(pid),
            Tracing::Everything => true,
            Tracing::Nothing => self.is_only_source,
        };
        if is_wanted {
            ptrace::ignore_job_control();
            self.trace(pid, shared.tasks.interpreter(pid).cloned(), shared);
        }
    }

    pub(super) fn observe(&mut self, event: &TaskEvent<'_>) {
        match event.event {
            Event::Fork { child, parent, .. } if child.pid != parent.pid => self.add(child.pid),
            Event::Comm { pid, is_exec: true, .. } => self.add(pid),
            _ => {}
        }
    }

    pub(super) fn request_wakeups(&self, wakeups: &mut Wakeups<'_>) {
        if self.is_command_new {
            wakeups.no_later_than(Duration::ZERO);
        } else if clock::now() < self.last_start + BUSY_TIME && self.is_only_source {
            wakeups.no_later_than(Duration::from_nanos(LOOK_INTERVAL));
        }
    }

    /// Traces the candidates that have had their time, and lets the tracer look at its threads.
    pub(super) fn look(&mut self, now: u64, shared: &mut SharedState) {
        if !self.pace.is_due(now) {
            return;
        }
        self.is_command_new = false;
        let mut due = Vec::new();
        self.candidates.retain(|&pid, candidate| {
            let is_sampled = shared.timed.has_timers(pid) || shared.timed.is_traced(pid);
            let Some(time) = sys::cpu_time_of(pid).filter(|_| !is_sampled) else { return false };
            let used = time.saturating_sub(candidate.start);
            if used >= candidate.patience {
                candidate.patience = patience_with(pid);
            }
            if used >= candidate.patience {
                due.push(pid);
            }
            used < candidate.patience
        });
        self.pace.note_done(now);
        for pid in due {
            let interpreter = ProcessInterpreter::find(pid, &mut shared.warnings);
            if interpreter.is_some() {
                self.searches.remove(pid);
            }
            self.trace(pid, interpreter, shared);
        }
        for (pid, interpreter) in self.searches.run(&mut shared.warnings) {
            self.trace(pid, Some(interpreter), shared);
        }
        if let Some(tracer) = &self.tracer {
            tracer.wake();
        }
    }

    pub(super) fn stop(&mut self) {
        self.tracer = None;
    }

    fn trace(&mut self, pid: u32, interpreter: Option<ProcessInterpreter>, shared: &mut SharedState) {
        let request = TraceRequest { pid, interpreter, is_our_child: self.command == Some(pid) };
        match self.ask_tracer(request) {
            Ok(()) => {
                shared.timed.add_traced(pid);
                self.last_start = clock::now();
            }
            Err(obstacle) if self.is_only_source => {
                if let Some(program) = procfs::program_unless_ending(pid) {
                    let name = program.to_string_lossy();
                    shared.warnings.add(format!("{} runs unsampled: {obstacle}", printable(&name)));
                }
            }
            // perf samples it.
            Err(_) => {}
        }
    }

    fn ask_tracer(&mut self, request: TraceRequest) -> Result<(), Obstacle> {
        if self.tracing == Tracing::Nothing {
            return Err(Obstacle::Gvisor);
        }
        let tracer = match &mut self.tracer {
            Some(tracer) => tracer,
            absent => absent
                .insert(TracerThread::start(TimerTracer::new(self.settings, Arc::clone(&self.mailbox)))?),
        };
        tracer.seize(request)?
    }
}

/// How much CPU time the process may use before it is clear that it makes no timers.
fn patience_with(pid: u32) -> u64 {
    let mappings = procfs::mappings(pid).unwrap_or_default();
    if has_preload_library(&mappings) {
        TIME_TO_CONSTRUCT
    } else if file_names(&mappings).any(is_glibcs_loader) || !has_been_loaded(pid) {
        TIME_TO_LOAD
    } else {
        0
    }
}

pub(super) fn has_preload_library(mappings: &[MemoryMap]) -> bool {
    file_names(mappings).any(|name| name == shim::NAME)
}

fn file_names(mappings: &[MemoryMap]) -> impl Iterator<Item = &str> {
    mappings.iter().filter_map(|map| procfs::path_of(map)?.file_name()?.to_str())
}

/// False while the kernel is still loading the process's program.
fn has_been_loaded(pid: u32) -> bool {
    procfs::process_stat(pid).is_some_and(|stat| stat.endcode > 1 && stat.startstack != 0)
}
