//! A bounded queue of periods, and a thread that delivers them. Sampling never waits for it.

use std::collections::VecDeque;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use jitperf_code::text::counted;

use super::Period;

/// Beyond either, the oldest period is dropped.
const MOST_BYTES: usize = 16 << 20;
const MOST_PERIODS: usize = 1000;
/// The pause after a failure doubles from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(super) trait Outlet: Send + 'static {
    /// For messages.
    fn name(&self) -> String;

    fn deliver(&mut self, period: &Period) -> Result<(), Failure>;
}

pub(super) enum Failure {
    /// It may work later.
    Passing(String),
    /// This period will never be taken.
    Lasting(String),
}

#[derive(Default)]
struct Queue {
    /// The first stays here while it is being delivered.
    periods: VecDeque<Arc<Period>>,
    bytes: usize,
    delivered: u64,
    dropped: u64,
    is_closed: bool,
}

impl Queue {
    fn push(&mut self, period: Arc<Period>) {
        self.bytes += period.pprof.len();
        self.periods.push_back(period);
        while self.periods.len() > 2 && (self.bytes > MOST_BYTES || self.periods.len() > MOST_PERIODS) {
            self.remove(1);
            self.dropped += 1;
        }
    }

    fn remove(&mut self, index: usize) {
        self.bytes -= self.periods.remove(index).map_or(0, |period| period.pprof.len());
    }
}

struct Shared {
    name: String,
    queue: Mutex<Queue>,
    changed: Condvar,
    warnings: Sender<String>,
}

pub(super) struct Outbox(Arc<Shared>);

impl Outbox {
    pub(super) fn start(outlet: impl Outlet, warnings: &Sender<String>) -> Result<Self> {
        let (queue, changed) = Default::default();
        let shared = Arc::new(Shared { name: outlet.name(), queue, changed, warnings: warnings.clone() });
        let outbox = Self(Arc::clone(&shared));
        thread::Builder::new().name("outbox".into()).spawn(move || shared.serve(outlet))?;
        Ok(outbox)
    }

    pub(super) fn add(&self, period: Arc<Period>) {
        let mut queue = self.0.lock();
        let before = queue.dropped;
        queue.push(period);
        if queue.dropped.checked_ilog10() != before.checked_ilog10() {
            self.0.warn(format!("the queue is full; {} dropped so far", counted(queue.dropped, "period")));
        }
        self.0.changed.notify_all();
    }

    /// No more will be added, so a pause is cut short.
    pub(super) fn close(&self) {
        self.0.lock().is_closed = true;
        self.0.changed.notify_all();
    }

    /// Says what has become of the periods. A thread that is stuck is left behind.
    pub(super) fn finish(self, deadline: Instant) -> String {
        let rest = deadline.saturating_duration_since(Instant::now());
        let waited =
            self.0.changed.wait_timeout_while(self.0.lock(), rest, |queue| !queue.periods.is_empty());
        let mut queue = waited.unwrap_or_else(PoisonError::into_inner).0;
        let dropped = queue.dropped + queue.periods.drain(..).len() as u64;
        format!("{}: {} delivered, {dropped} dropped", self.0.name, counted(queue.delivered, "period"))
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn warn(&self, text: String) {
        let _ = self.warnings.send(format!("{}: {text}", self.name));
    }

    fn next(&self) -> Option<Arc<Period>> {
        let waited =
            self.changed.wait_while(self.lock(), |queue| queue.periods.is_empty() && !queue.is_closed);
        waited.unwrap_or_else(PoisonError::into_inner).periods.front().cloned()
    }

    /// A fault is told when it starts or changes, and when it is over.
    fn serve(&self, mut outlet: impl Outlet) {
        let (mut pause, mut last_fault) = (FIRST_PAUSE, None);
        while let Some(period) = self.next() {
            let result = outlet.deliver(&period);
            let mut queue = self.lock();
            let fault = match &result {
                Ok(()) => None,
                Err(Failure::Passing(cause)) => {
                    Some(format!("{cause}; periods are kept, and it is tried again"))
                }
                Err(Failure::Lasting(cause)) => Some(format!("{cause}; such periods are dropped")),
            };
            if fault != last_fault {
                self.warn(fault.clone().unwrap_or_else(|| {
                    format!("it works again; {} dropped so far", counted(queue.dropped, "period"))
                }));
                last_fault = fault;
            }
            if let Err(Failure::Passing(_)) = result {
                let was_closed = queue.is_closed;
                // Chance keeps a fleet from coming back all at once.
                let wait = if was_closed { FIRST_PAUSE } else { pause.mul_f64(0.5 + fastrand::f64() / 2.0) };
                drop(self.changed.wait_timeout_while(queue, wait, |queue| queue.is_closed == was_closed));
                pause = LONGEST_PAUSE.min(2 * pause);
            } else {
                *if result.is_ok() { &mut queue.delivered } else { &mut queue.dropped } += 1;
                queue.remove(0);
                pause = FIRST_PAUSE;
                self.changed.notify_all();
            }
        }
    }
}

#[test]
fn a_full_queue_drops_and_counts_the_oldest_that_is_not_under_way() {
    let (mut queue, epoch) = (Queue::default(), std::time::SystemTime::UNIX_EPOCH);
    for second in 0..20 {
        let start = epoch + Duration::from_secs(second);
        queue.push(Arc::new(Period { start, end: start, is_empty: false, pprof: vec![0; MOST_BYTES / 4] }));
    }
    let starts = queue.periods.iter().map(|period| period.start.duration_since(epoch).unwrap().as_secs());
    assert_eq!((Vec::from_iter(starts), queue.dropped, queue.bytes), (vec![0, 17, 18, 19], 16, MOST_BYTES));
}
