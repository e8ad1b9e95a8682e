//! Gives timers to a process that lacks the preload library, and takes its samples at the stops for their signals.
//!
//! Only a thread of the process can make a timer, so the tracer borrows one. It never stops a thread for a sample: such
//! a stop would cut system calls short, while a timer's signal comes between them.
//!
//! It follows threads, but no child and no `exec`. So a debugger or a setuid program that the process starts is as
//! without us. A child that is worth sampling is handed to the tracer later.

mod obstacles;
mod privileges;
mod process;
mod sample;
mod stopping;
mod timers;

use std::sync::Arc;
use std::thread;

use jitperf_engine::SECOND;
use jitperf_sampler::timer::{News, Notice, TimerSettings};
use jitperf_target::procfs;
use rustc_hash::FxHashMap;

pub(super) use self::obstacles::Obstacle;
use self::process::TracedProcess;
use crate::clock;
use crate::sources::interpreter::ProcessInterpreter;
use crate::sources::pace::Pace;
use crate::sources::tracer_thread::{RETRY_INTERVAL, Tracer};
use crate::sys::Mailbox;
use crate::sys::ptrace::{self, Stop};

/// How long the end of a recording waits for the processes to delete their timers, in nanoseconds.
const LONGEST_DETACH: u64 = 2 * SECOND;

pub(in crate::sources) struct TraceRequest {
    pub(super) pid: u32,
    pub(super) interpreter: Option<ProcessInterpreter>,
    /// Whether the wrapper has to collect the process's exit status.
    pub(super) is_our_child: bool,
}

pub(super) struct TimerTracer {
    outlet: Outlet,
    processes: FxHashMap<u32, TracedProcess>,
    /// By tid, the pid of each traced thread that has stopped so far.
    owners: FxHashMap<u32, u32>,
    our_child: Option<u32>,
    pace: Pace,
}

/// Where the samples go, and how they are taken.
struct Outlet {
    settings: TimerSettings,
    mailbox: Arc<Mailbox>,
}

impl Outlet {
    fn notify(&self, pid: u32, tid: u32, news: News<'_>) -> Option<()> {
        let time = clock::now();
        Notice { pid, tid, time, news }.send(&mut self.mailbox.lanes().take(std::process::id(), time)?)
    }
}

impl TimerTracer {
    pub(super) fn new(settings: TimerSettings, mailbox: Arc<Mailbox>) -> Self {
        Self {
            outlet: Outlet { settings, mailbox },
            processes: FxHashMap::default(),
            owners: FxHashMap::default(),
            our_child: None,
            pace: Pace::new(SECOND / 100),
        }
    }

    /// A new thread is first heard of when it stops.
    fn owner_of(&mut self, tid: u32) -> Option<u32> {
        let pid = self.owners.get(&tid).copied().or_else(|| procfs::process_of(tid))?;
        self.owners.insert(tid, pid);
        Some(pid)
    }

    fn forget_process(&mut self, pid: u32) {
        self.processes.remove(&pid);
        self.owners.retain(|_, owner| *owner != pid);
    }

    fn end_thread(&mut self, tid: u32) {
        let pid = self.owner_of(tid).unwrap_or(tid);
        self.owners.remove(&tid);
        if tid == pid {
            self.forget_process(pid);
        } else if let Some(process) = self.processes.get_mut(&pid) {
            process.remove_thread(tid, &self.outlet);
        }
        if self.our_child == Some(tid) {
            // Its end is reported again and again until the wrapper has collected it.
            thread::sleep(RETRY_INTERVAL);
        } else {
            ptrace::release(tid, Stop::Ended);
        }
    }
}

impl Tracer for TimerTracer {
    type Request = TraceRequest;
    type Answer = Result<(), Obstacle>;

    fn seize(&mut self, TraceRequest { pid, interpreter, is_our_child }: TraceRequest) -> Self::Answer {
        if self.processes.contains_key(&pid) {
            return Ok(());
        }
        let inspection = obstacles::inspect(pid, &self.outlet.settings)?;
        let mut process = TracedProcess::seize(pid, interpreter, &inspection)?;
        process.stop_a_thread_if_needed();
        self.processes.insert(pid, process);
        if is_our_child {
            self.our_child = Some(pid);
        }
        Ok(())
    }

    fn has_tracees(&self) -> bool {
        !self.processes.is_empty()
    }

    fn handle(&mut self, tid: u32, stop: Stop) {
        match stop {
            Stop::Ended => self.end_thread(tid),
            Stop::Executed { .. } => {
                self.forget_process(tid);
                privileges::restore_after_exec(tid);
                ptrace::release(tid, stop);
            }
            _ => match self.owner_of(tid).and_then(|pid| self.processes.get_mut(&pid)) {
                Some(process) => process.handle(tid, stop, &self.outlet),
                // `clone` can also start a process, which is then traced from its start.
                None if stop == Stop::Paused => {
                    self.owners.remove(&tid);
                    ptrace::detach(tid);
                }
                None => ptrace::release(tid, stop),
            },
        }
    }

    fn look_around(&mut self) {
        let now = clock::now();
        if self.pace.is_due(now) {
            for process in self.processes.values_mut() {
                process.find_threads_that_block_the_signal();
                process.stop_a_thread_if_needed();
            }
            self.pace.note_done(now);
        }
    }

    fn leave(mut self) {
        let deadline = clock::now() + LONGEST_DETACH;
        for process in self.processes.values_mut() {
            process.begin_to_leave();
        }
        while clock::now() < deadline {
            // The wrapper cannot collect our child's end while it waits for us.
            let own_stop =
                ptrace::poll().filter(|&(tid, stop)| stop != Stop::Ended || self.our_child != Some(tid));
            if let Some((tid, stop)) = own_stop {
                self.handle(tid, stop);
                continue;
            }
            self.processes.retain(|&pid, _| procfs::is_running(pid));
            if self.processes.values().all(TracedProcess::is_as_before) {
                return;
            }
            self.processes.values_mut().for_each(TracedProcess::stop_a_thread_if_needed);
            thread::sleep(RETRY_INTERVAL);
        }
    }
}
