//! Reads the interpreted frames of a process that has no handler for our signal. ptrace stops a thread when the
//! signal comes, and we read the frames from outside.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use jitperf_perf_data::Task;
use jitperf_target::procfs;
use rustc_hash::FxHashMap;

use crate::halt::position::position;
use crate::sources::interpreter::ProcessInterpreter;
use crate::sources::tracer_thread::{RETRY_INTERVAL, Tracer};
use crate::sys::Mailbox;
use crate::sys::ptrace::{self, Following, Stop};

/// How long the end of a recording waits for a thread that has blocked the signal while a sample is pending.
const LONGEST_DETACH: Duration = Duration::from_secs(2);

pub(super) struct FrameTracer {
    mailbox: Arc<Mailbox>,
    /// By tid. This is kept beside [`Tasks`](crate::sources::tasks::Tasks), since ptrace reports an `exec` or an exit
    /// while the thread is stopped for it, which is before the records in the rings have been read.
    tracees: FxHashMap<u32, Tracee>,
}

/// A thread to trace.
pub(super) struct Tracee {
    pub(super) task: Task,
    pub(super) interpreter: ProcessInterpreter,
}

impl FrameTracer {
    pub(super) fn new(mailbox: Arc<Mailbox>) -> Self {
        ptrace::ignore_job_control();
        Self { mailbox, tracees: FxHashMap::default() }
    }

    fn read_frames(&self, tid: u32) -> Option<()> {
        let tracee = self.tracees.get(&tid)?;
        let moment = position(tid)?;
        let mut lane = self.mailbox.lanes().take(std::process::id(), moment.time)?;
        tracee.interpreter.walk(tracee.task, moment, &mut |message| lane.send(message));
        Some(())
    }
}

impl Tracer for FrameTracer {
    type Request = Tracee;
    type Answer = io::Result<()>;

    fn seize(&mut self, tracee: Tracee) -> io::Result<()> {
        let tid = tracee.task.tid;
        if !self.tracees.contains_key(&tid) {
            ptrace::seize(tid, Following::OneThread)?;
        }
        self.tracees.insert(tid, tracee);
        Ok(())
    }

    fn has_tracees(&self) -> bool {
        !self.tracees.is_empty()
    }

    fn handle(&mut self, tid: u32, stop: Stop) {
        match stop {
            Stop::PerfSample => _ = self.read_frames(tid),
            Stop::Executed { former_tid } => {
                self.tracees.remove(&tid);
                self.tracees.remove(&former_tid);
            }
            Stop::Ended => _ = self.tracees.remove(&tid),
            _ => {}
        }
        ptrace::release(tid, stop);
    }

    /// Goes on tracing until no thread has a sample's signal pending. The events are closed, so no new one comes.
    ///
    /// A thread that has blocked the signal gets it only later. Without a tracer it would then make `epoll_pwait` fail
    /// with EINTR, or reach a handler of the program's.
    fn leave(mut self) {
        let start = Instant::now();
        loop {
            // A signal stops being pending as its thread stops for it, so the stops are looked for second.
            self.tracees.retain(|&tid, _| has_pending_signal(tid));
            let is_late = || start.elapsed() > LONGEST_DETACH;
            while !is_late()
                && let Some((tid, stop)) = ptrace::poll()
            {
                ptrace::release(tid, stop);
            }
            if self.tracees.is_empty() || is_late() {
                return;
            }
            thread::sleep(RETRY_INTERVAL);
        }
    }
}

/// Whether the thread blocks the signal of traced samples.
pub(super) fn blocks_signal(tid: u32) -> bool {
    procfs::status(tid).is_some_and(|status| contains_signal(status.sigblk))
}

fn has_pending_signal(tid: u32) -> bool {
    procfs::status(tid).is_some_and(|status| contains_signal(status.sigpnd))
}

fn contains_signal(set: u64) -> bool {
    set >> (ptrace::PERF_SIGNAL - 1) & 1 == 1
}
