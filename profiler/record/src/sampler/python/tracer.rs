//! Reads the frames of a Python that has no handler for our signal: ptrace stops the thread in its place.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use jitperf_runtimes::OutsideWalker;
use jitperf_sampler::SampledThread;
use jitperf_target::procfs;
use rustc_hash::FxHashMap;

use crate::sampler::standstill;
use crate::sys::Mailbox;
use crate::sys::ptrace::{self, Stop};

/// An interruption is lost if it comes just before the wait, so it is repeated.
const REMINDER: Duration = Duration::from_micros(500);
/// How long the end of a recording waits for a thread that has blocked the signal while a sample is pending.
const LONGEST_DETACH: Duration = Duration::from_secs(2);

type Order = (u32, u32, Arc<dyn OutsideWalker>);

/// Dropping it lets go of every thread, as does our death.
pub(super) struct Tracer {
    orders: Option<Sender<Order>>,
    answers: Receiver<io::Result<()>>,
    thread: JoinHandle<()>,
}

impl Tracer {
    pub(super) fn start(mailbox: Arc<Mailbox>) -> io::Result<Self> {
        ptrace::prepare();
        let ((orders, incoming), (answer, answers)) = (mpsc::channel(), mpsc::channel());
        let thread =
            thread::Builder::new().name("tracer".into()).spawn(move || run(&incoming, &answer, &mailbox))?;
        Ok(Self { orders: Some(orders), answers, thread })
    }

    pub(super) fn seize(&self, pid: u32, tid: u32, walker: Arc<dyn OutsideWalker>) -> io::Result<()> {
        if let Some(orders) = &self.orders {
            let _the_answer_tells = orders.send((pid, tid, walker));
        }
        self.answer().unwrap_or(Err(io::ErrorKind::BrokenPipe.into()))
    }

    /// `None` once the thread has ended.
    fn answer(&self) -> Option<io::Result<()>> {
        loop {
            ptrace::interrupt(&self.thread);
            match self.answers.recv_timeout(REMINDER) {
                Err(RecvTimeoutError::Timeout) => {}
                answer => return answer.ok(),
            }
        }
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        self.orders = None;
        self.answer();
    }
}

fn run(orders: &Receiver<Order>, answer: &Sender<io::Result<()>>, mailbox: &Mailbox) {
    let mut traced = FxHashMap::<u32, (u32, Arc<dyn OutsideWalker>)>::default();
    loop {
        match if traced.is_empty() { orders.recv().map_err(Into::into) } else { orders.try_recv() } {
            Ok((pid, tid, walker)) => {
                let seized = if traced.contains_key(&tid) { Ok(()) } else { ptrace::seize(tid) };
                _ = answer.send(seized.map(|()| _ = traced.insert(tid, (pid, walker))));
                continue;
            }
            Err(TryRecvError::Disconnected) => return take_pending_samples(traced.into_keys().collect()),
            Err(TryRecvError::Empty) => {}
        }
        let Some((tid, stop)) = ptrace::wait() else { continue };
        match stop {
            Stop::Sample => {
                if let (Some((pid, walker)), Some(moment)) = (traced.get(&tid), standstill::of(tid))
                    && let Some(mut lane) = mailbox.lanes().take(moment.time)
                {
                    let thread = SampledThread::of_another_process(*pid, tid);
                    walker.walk(thread, moment, &mut |message| lane.send(message));
                }
            }
            Stop::Executed(former) => traced.retain(|other, _| ![tid, former].contains(other)),
            Stop::Ended => _ = traced.remove(&tid),
            _ => {}
        }
        ptrace::release(tid, &stop);
    }
}

/// Goes on tracing until no thread has a sample's signal pending. The events are closed, so no new one comes.
///
/// A thread that has blocked the signal gets it only later. Without a tracer it would then make `epoll_pwait` fail
/// with EINTR, or reach a handler of the program's.
fn take_pending_samples(mut threads: Vec<u32>) {
    let has_pending_sample =
        |tid: &u32| procfs::status(*tid).is_some_and(|status| status.sigpnd >> (ptrace::SIGNAL - 1) & 1 == 1);
    let start = Instant::now();
    loop {
        // A signal stops being pending as its thread stops for it, so the stops are looked for second.
        threads.retain(has_pending_sample);
        let is_late = || start.elapsed() > LONGEST_DETACH;
        while !is_late()
            && let Some((tid, stop)) = ptrace::poll()
        {
            ptrace::release(tid, &stop);
        }
        if threads.is_empty() || is_late() {
            return;
        }
        thread::sleep(REMINDER);
    }
}
