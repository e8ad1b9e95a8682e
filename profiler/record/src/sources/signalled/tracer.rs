//! Reads the interpreted frames of a process that has no handler for our signal. ptrace stops a thread when the
//! signal comes, and we read the frames from outside.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use jitperf_perf_data::Task;
use jitperf_target::procfs;
use rustc_hash::FxHashMap;

use crate::sources::interpreter::ProcessInterpreter;
use crate::sources::stopped_thread;
use crate::sys::Mailbox;
use crate::sys::ptrace::{self, Stop};

/// An interruption is lost if it comes just before the tracer starts to wait, so it is repeated at this interval.
const RETRY_INTERVAL: Duration = Duration::from_micros(500);
/// How long the end of a recording waits for a thread that has blocked the signal while a sample is pending.
const LONGEST_DETACH: Duration = Duration::from_secs(2);

/// The thread that uses ptrace. Dropping this detaches from all traced threads, as the recorder's death does.
pub(super) struct Tracer {
    /// Closing this channel ends the thread.
    requests: Option<Sender<Tracee>>,
    answers: Receiver<io::Result<()>>,
    thread: JoinHandle<()>,
}

/// A thread to trace.
struct Tracee {
    task: Task,
    interpreter: ProcessInterpreter,
}

impl Tracer {
    pub(super) fn start(mailbox: Arc<Mailbox>) -> io::Result<Self> {
        ptrace::prepare();
        let (requests, incoming_requests) = mpsc::channel();
        let (outgoing_answers, answers) = mpsc::channel();
        let thread = thread::Builder::new()
            .name("tracer".into())
            .spawn(move || trace(&incoming_requests, &outgoing_answers, &mailbox))?;
        Ok(Self { requests: Some(requests), answers, thread })
    }

    /// Starts to trace a thread.
    pub(super) fn seize(&self, task: Task, interpreter: ProcessInterpreter) -> io::Result<()> {
        if let Some(requests) = &self.requests {
            // If the tracer has died, there is no answer.
            let _ = requests.send(Tracee { task, interpreter });
        }
        self.wait_for_answer().unwrap_or(Err(io::ErrorKind::BrokenPipe.into()))
    }

    /// `None` once the tracer has ended.
    fn wait_for_answer(&self) -> Option<io::Result<()>> {
        loop {
            ptrace::interrupt(&self.thread);
            match self.answers.recv_timeout(RETRY_INTERVAL) {
                Ok(answer) => return Some(answer),
                Err(RecvTimeoutError::Disconnected) => return None,
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        self.requests = None;
        self.wait_for_answer();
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
    set >> (ptrace::SIGNAL - 1) & 1 == 1
}

/// The tracer's loop.
///
/// It keeps its own list of threads beside [`Tasks`](crate::sources::tasks::Tasks). ptrace reports an `exec` or an
/// exit while the thread is stopped for it, which is before the records in the rings have been read.
fn trace(requests: &Receiver<Tracee>, answers: &Sender<io::Result<()>>, mailbox: &Mailbox) {
    let mut tracees: FxHashMap<u32, Tracee> = FxHashMap::default();
    loop {
        let request =
            if tracees.is_empty() { requests.recv().map_err(Into::into) } else { requests.try_recv() };
        match request {
            Ok(tracee) => {
                let tid = tracee.task.tid;
                let seized = if tracees.contains_key(&tid) { Ok(()) } else { ptrace::seize(tid) };
                if seized.is_ok() {
                    tracees.insert(tid, tracee);
                }
                let _ = answers.send(seized);
                continue;
            }
            Err(TryRecvError::Disconnected) => break,
            Err(TryRecvError::Empty) => {}
        }
        let Some((tid, stop)) = ptrace::wait() else { continue };
        match stop {
            Stop::Sample => {
                if let Some(tracee) = tracees.get(&tid) {
                    read_frames(tracee, mailbox);
                }
            }
            Stop::Executed { former_tid } => {
                tracees.remove(&tid);
                tracees.remove(&former_tid);
            }
            Stop::Ended => {
                tracees.remove(&tid);
            }
            Stop::Signal(_) | Stop::Suspended | Stop::Resumed => {}
        }
        ptrace::release(tid, &stop);
    }
    take_pending_samples(tracees.into_keys().collect());
}

fn read_frames(tracee: &Tracee, mailbox: &Mailbox) {
    if let Some(moment) = stopped_thread::position(tracee.task.tid)
        && let Some(mut lane) = mailbox.lanes().take(moment.time)
    {
        tracee.interpreter.walk(tracee.task, moment, &mut |message| lane.send(message));
    }
}

/// Goes on tracing until no thread has a sample's signal pending. The events are closed, so no new one comes.
///
/// A thread that has blocked the signal gets it only later. Without a tracer it would then make `epoll_pwait` fail
/// with EINTR, or reach a handler of the program's.
fn take_pending_samples(mut threads: Vec<u32>) {
    let start = Instant::now();
    loop {
        // A signal stops being pending as its thread stops for it, so the stops are looked for second.
        threads.retain(|&tid| has_pending_signal(tid));
        let is_late = || start.elapsed() > LONGEST_DETACH;
        while !is_late()
            && let Some((tid, stop)) = ptrace::poll()
        {
            ptrace::release(tid, &stop);
        }
        if threads.is_empty() || is_late() {
            return;
        }
        thread::sleep(RETRY_INTERVAL);
    }
}
