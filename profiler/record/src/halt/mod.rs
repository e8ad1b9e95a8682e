//! Holds the threads of another process still for a moment, where they cannot notice it.

pub mod position;
pub(crate) mod risk;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{io, thread};

use jitperf_target::procfs;

use self::risk::Risk;
use crate::sys::ptrace::{self, Following, Stop};

/// A thread that has not stopped by this time is stuck in the kernel.
const TIME_TO_STOP: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_micros(200);

/// The threads that [`with_halter`] has stopped so far.
#[derive(Default)]
pub struct Halter {
    /// `None` for a thread that has been asked to stop, and has not done so.
    stops: BTreeMap<u32, Option<Stop>>,
    /// Why the last thread that could not be traced could not be.
    pub refusal: Option<io::Error>,
}

/// Runs `work`, and then lets all threads go on that it has stopped. They also go on if we are killed.
pub fn with_halter<T: Send>(work: impl FnOnce(&mut Halter) -> T + Send) -> T {
    // Only the end of the tracing thread lets go of a tracee that has never stopped.
    let trace = || {
        let mut halter = Halter::default();
        let result = work(&mut halter);
        halter.collect_stops();
        for (tid, stop) in halter.stops {
            if let Some(stop) = stop {
                ptrace::release_for_good(tid, stop);
            }
        }
        result
    };
    thread::scope(|scope| scope.spawn(trace).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Halter {
    /// Stops those of the threads whose system calls go on unchanged after a stop.
    pub fn halt(&mut self, tids: &[u32]) {
        let mut awaited = Vec::new();
        for &tid in tids {
            let can_stop = procfs::stat(tid).is_some_and(|stat| matches!(stat.state, 'R' | 'S' | 'T'));
            if self.stops.contains_key(&tid) || !can_stop {
                continue;
            }
            if risk::of_thread(tid) == Risk::Certain {
                continue;
            }
            match ptrace::seize(tid, Following::OneThread) {
                Ok(()) => {
                    ptrace::interrupt(tid);
                    self.stops.insert(tid, None);
                    awaited.push(tid);
                }
                Err(error) => self.refusal = Some(error),
            }
        }
        let start = Instant::now();
        loop {
            awaited.retain(|&tid| !self.has_stopped(tid));
            if awaited.is_empty() || start.elapsed() > TIME_TO_STOP {
                return;
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    fn has_stopped(&mut self, tid: u32) -> bool {
        let Some(stop) = self.stops.get_mut(&tid) else { return false };
        if stop.is_none() {
            *stop = ptrace::poll_thread(tid);
        }
        stop.is_some()
    }

    fn collect_stops(&mut self) {
        for tid in Vec::from_iter(self.stops.keys().copied()) {
            self.has_stopped(tid);
        }
    }

    /// The general registers of a thread that has stopped, laid out as in a core file.
    pub fn registers(&self, tid: u32) -> Option<Vec<u8>> {
        self.stops.get(&tid)?.and_then(|_| ptrace::general_registers(tid))
    }
}
