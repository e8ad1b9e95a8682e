//! A thread of ours that uses ptrace. Only the thread that has seized a tracee may make requests for it.

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::sys::ptrace::{self, Stop};

/// A wake-up is lost if it comes just before the tracer starts to wait, so it is repeated at this interval.
pub(super) const RETRY_INTERVAL: Duration = Duration::from_micros(500);

/// What a [`TracerThread`] runs.
pub(super) trait Tracer: Send + 'static {
    /// Names something to trace.
    type Request: Send;
    type Answer: Send;

    fn seize(&mut self, request: Self::Request) -> Self::Answer;

    fn has_tracees(&self) -> bool;

    /// Deals with a stop, and releases its thread.
    fn handle(&mut self, tid: u32, stop: Stop);

    /// Runs after each stop, and after [`TracerThread::wake`].
    fn look_around(&mut self) {}

    /// Undoes what the tracees would notice once they are no longer traced.
    fn leave(self);
}

/// Dropping this detaches from all traced threads, as the recorder's death does.
pub(super) struct TracerThread<T: Tracer> {
    /// Closing this channel ends the thread.
    requests: Option<Sender<T::Request>>,
    answers: Receiver<T::Answer>,
    thread: JoinHandle<()>,
}

impl<T: Tracer> TracerThread<T> {
    pub(super) fn start(tracer: T) -> io::Result<Self> {
        ptrace::prepare();
        let (requests, incoming_requests) = mpsc::channel();
        let (outgoing_answers, answers) = mpsc::channel();
        let thread = thread::Builder::new()
            .name("tracer".into())
            .spawn(move || run(tracer, &incoming_requests, &outgoing_answers))?;
        Ok(Self { requests: Some(requests), answers, thread })
    }

    /// Waits for [`Tracer::seize`]. It fails if the tracer has died.
    pub(super) fn seize(&self, request: T::Request) -> io::Result<T::Answer> {
        if let Some(requests) = &self.requests {
            let _ = requests.send(request);
        }
        self.wait_for_answer().ok_or(io::ErrorKind::BrokenPipe.into())
    }

    pub(super) fn wake(&self) {
        ptrace::wake(&self.thread);
    }

    /// `None` once the tracer has ended.
    fn wait_for_answer(&self) -> Option<T::Answer> {
        loop {
            self.wake();
            match self.answers.recv_timeout(RETRY_INTERVAL) {
                Ok(answer) => return Some(answer),
                Err(RecvTimeoutError::Disconnected) => return None,
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }
}

impl<T: Tracer> Drop for TracerThread<T> {
    fn drop(&mut self) {
        self.requests = None;
        self.wait_for_answer();
    }
}

fn run<T: Tracer>(mut tracer: T, requests: &Receiver<T::Request>, answers: &Sender<T::Answer>) {
    loop {
        let request =
            if tracer.has_tracees() { requests.try_recv() } else { requests.recv().map_err(Into::into) };
        match request {
            Ok(request) => _ = answers.send(tracer.seize(request)),
            Err(TryRecvError::Disconnected) => return tracer.leave(),
            Err(TryRecvError::Empty) => {
                tracer.look_around();
                if let Some((tid, stop)) = ptrace::wait() {
                    tracer.handle(tid, stop);
                }
            }
        }
    }
}
