//! Gives timers to a process that lacks the preload library, and takes its samples at the stops for their signals.
//!
//! Only a thread of the process can make a timer, so the tracer borrows one. It never stops a thread for a sample: such
//! a stop would cut system calls short, while a timer's signal comes between them.
//!
//! Where perf samples them anyway, children are not followed. A child that uses much CPU time is handed to the tracer
//! later. Without perf, they are followed up to an `exec` of a program that may get the preload library.

mod obstacles;
mod privileges;
mod process;
mod sample;
mod timers;

use std::sync::Arc;
use std::thread;

use jitperf_engine::SECOND;
use jitperf_sampler::timer::{News, Notice, TimerSettings};
use jitperf_target::procfs;
use rustc_hash::FxHashMap;

use self::obstacles::{Inspector, Traits};
pub(super) use self::obstacles::{Obstacle, is_glibcs_loader, is_traced};
use self::process::TracedProcess;
use crate::clock;
use crate::sources::interpreter::ProcessInterpreter;
use crate::sources::pace::Pace;
use crate::sources::tracer_thread::{RETRY_INTERVAL, Tracer};
use crate::sys::Mailbox;
use crate::sys::ptrace::{self, Following, Stop};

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
    inspector: Inspector,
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
            inspector: Inspector::default(),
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

    fn following(&self, traits: Traits) -> Following {
        let is_without_perf = self.outlet.settings.sends_mappings;
        if is_without_perf && !traits.may_be_debugger {
            Following::Descendants
        } else {
            Following::NewThreads
        }
    }

    /// Call this at the first stop of a child that has been traced from its start.
    fn add_child(&mut self, pid: u32) -> Option<()> {
        let parent = procfs::process_stat(pid)?.ppid.cast_unsigned();
        let child = self.processes.get(&parent)?.child(pid)?;
        self.outlet.notify(pid, pid, News::Forked { parent });
        self.processes.insert(pid, child);
        Some(())
    }

    /// Goes on tracing a process after its `exec`, unless that could do harm or is not needed.
    fn follow_exec(&mut self, pid: u32) -> Option<()> {
        let was_leaving = self.processes.get(&pid).is_none_or(TracedProcess::is_leaving);
        self.forget_process(pid);
        if privileges::restore_after_exec(pid) || was_leaving {
            return None;
        }
        let traits = self
            .inspector
            .inspect(pid, &self.outlet.settings)
            .ok()
            .filter(|traits| !traits.has_glibcs_loader)?;
        let process = TracedProcess::after_exec(pid, traits).ok()?;
        let parent = procfs::process_stat(pid)?.ppid.cast_unsigned();
        self.outlet.notify(pid, pid, News::ProgramStarted { parent, name: &procfs::thread_name(pid)? });
        self.processes.insert(pid, process);
        ptrace::follow(pid, self.following(traits));
        // The thread pauses as soon as its `execve` has ended.
        ptrace::interrupt(pid);
        ptrace::release(pid, Stop::InCall);
        Some(())
    }

    /// Gives a new thread its timer while the thread that has started it is still stopped.
    ///
    /// A program may start a thread and then set a seccomp filter for all threads, which would kill it for our calls.
    fn serve_new_thread(&mut self, creator: u32) -> Option<()> {
        let new_tid = ptrace::new_task(creator)?;
        let pid = self.owner_of(creator)?;
        if procfs::process_of(new_tid)? == pid && !self.processes.get(&pid)?.has_thread(new_tid) {
            self.handle(new_tid, ptrace::wait_for_thread(new_tid)?);
        }
        Some(())
    }

    fn handle_in_process(&mut self, tid: u32, stop: Stop) {
        let pid = self.owner_of(tid).unwrap_or(tid);
        if !self.processes.contains_key(&pid) {
            self.add_child(pid);
        }
        let gains_privileges = stop == Stop::InCall && privileges::is_about_to_gain(tid);
        match self.processes.get_mut(&pid) {
            Some(process) if !gains_privileges => process.handle(tid, stop, &self.outlet),
            _ if matches!(stop, Stop::Signal { .. }) => ptrace::release(tid, stop),
            _ => {
                self.forget_process(pid);
                ptrace::detach(tid);
            }
        }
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
        if let Some(process) = self.processes.get_mut(&pid) {
            if let Some(interpreter) = interpreter {
                process.set_interpreter(interpreter);
            }
            return Ok(());
        }
        if obstacles::is_traced(pid) {
            return Err(Obstacle::Traced);
        }
        let traits = self.inspector.inspect(pid, &self.outlet.settings)?;
        let mut process = TracedProcess::seize(pid, interpreter, traits, self.following(traits))?;
        process.stop_a_thread_if_needed();
        self.processes.insert(pid, process);
        if is_our_child {
            self.our_child = Some(pid);
        }
        Ok(())
    }

    fn has_tracees(&self) -> bool {
        // A child may be traced that has not stopped yet, and whose parent has ended.
        !self.processes.is_empty() || ptrace::has_tracees()
    }

    fn handle(&mut self, tid: u32, stop: Stop) {
        match stop {
            Stop::Ended => self.end_thread(tid),
            Stop::Executed { .. } => {
                if self.follow_exec(tid).is_none() {
                    ptrace::detach(tid);
                }
            }
            Stop::Cloned => {
                self.serve_new_thread(tid);
                self.handle_in_process(tid, stop);
            }
            _ => self.handle_in_process(tid, stop),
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
