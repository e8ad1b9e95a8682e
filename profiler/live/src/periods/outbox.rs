//! A bounded queue of periods, and a thread that delivers them. Sampling never waits for it.

use std::collections::VecDeque;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use jitperf_code::text::counted;

use super::EncodedPeriod;

/// Beyond either limit, the oldest period that is not being delivered is dropped.
const MOST_BYTES: usize = 16 << 20;
const MOST_PERIODS: usize = 1000;
/// The pause after a failure doubles from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A place to which periods are delivered.
pub(super) trait Outlet: Send + 'static {
    /// What messages call the outlet.
    fn name(&self) -> String;

    fn deliver(&mut self, period: &EncodedPeriod) -> Result<(), DeliveryFailure>;
}

pub(super) enum DeliveryFailure {
    /// A later try may work. The text gives the cause.
    Temporary(String),
    /// This period will never be taken.
    Permanent(String),
}

#[derive(Default)]
struct PeriodQueue {
    /// The first period stays here while it is being delivered.
    periods: VecDeque<Arc<EncodedPeriod>>,
    bytes: usize,
    delivered: u64,
    dropped: u64,
    is_closed: bool,
}

impl PeriodQueue {
    fn push(&mut self, period: Arc<EncodedPeriod>) {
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

struct OutboxState {
    name: String,
    queue: Mutex<PeriodQueue>,
    changed: Condvar,
    warnings: Sender<String>,
}

pub(super) struct Outbox {
    state: Arc<OutboxState>,
}

impl Outbox {
    pub(super) fn start(outlet: impl Outlet, warnings: &Sender<String>) -> Result<Self> {
        let state = Arc::new(OutboxState {
            name: outlet.name(),
            queue: Mutex::default(),
            changed: Condvar::new(),
            warnings: warnings.clone(),
        });
        let outbox = Self { state: Arc::clone(&state) };
        thread::Builder::new().name("outbox".into()).spawn(move || state.serve(outlet))?;
        Ok(outbox)
    }

    pub(super) fn add(&self, period: Arc<EncodedPeriod>) {
        let mut queue = self.state.lock();
        let before = queue.dropped;
        queue.push(period);
        // The warning comes at 1, 10, 100 and so on.
        if queue.dropped.checked_ilog10() != before.checked_ilog10() {
            self.state
                .warn(format!("the queue is full; {} dropped so far", counted(queue.dropped, "period")));
        }
        self.state.changed.notify_all();
    }

    /// Says that no more periods will be added. This cuts short a pause after a failure.
    pub(super) fn close(&self) {
        self.state.lock().is_closed = true;
        self.state.changed.notify_all();
    }

    /// Waits for the queue to empty, and returns a line on what has become of the periods. A thread that is stuck is left behind.
    pub(super) fn finish(self, deadline: Instant) -> String {
        let rest = deadline.saturating_duration_since(Instant::now());
        let waited =
            self.state.changed.wait_timeout_while(self.state.lock(), rest, |queue| !queue.periods.is_empty());
        let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let dropped = queue.dropped + queue.periods.drain(..).len() as u64;
        format!("{}: {} delivered, {dropped} dropped", self.state.name, counted(queue.delivered, "period"))
    }
}

impl OutboxState {
    fn lock(&self) -> MutexGuard<'_, PeriodQueue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn warn(&self, text: String) {
        let _ = self.warnings.send(format!("{}: {text}", self.name));
    }

    /// Waits for a period. `None` once the queue is closed and empty.
    fn next(&self) -> Option<Arc<EncodedPeriod>> {
        let waited =
            self.changed.wait_while(self.lock(), |queue| queue.periods.is_empty() && !queue.is_closed);
        waited.unwrap_or_else(PoisonError::into_inner).periods.front().cloned()
    }

    /// Delivers periods until the queue is closed and empty.
    fn serve(&self, mut outlet: impl Outlet) {
        let mut pause = FIRST_PAUSE;
        let mut last_fault = None;
        while let Some(period) = self.next() {
            let result = outlet.deliver(&period);
            let mut queue = self.lock();

            // The user hears of a fault when it starts, when it changes, and when it is over.
            let fault = result.as_ref().err().map(DeliveryFailure::warning);
            if fault != last_fault {
                self.warn(match &fault {
                    Some(warning) => warning.clone(),
                    None => format!("it works again; {} dropped so far", counted(queue.dropped, "period")),
                });
                last_fault = fault;
            }

            match result {
                Ok(()) => queue.delivered += 1,
                Err(DeliveryFailure::Permanent(_)) => queue.dropped += 1,
                Err(DeliveryFailure::Temporary(_)) => {
                    self.wait_for_retry(queue, pause);
                    pause = LONGEST_PAUSE.min(2 * pause);
                    continue;
                }
            }
            queue.remove(0);
            pause = FIRST_PAUSE;
            self.changed.notify_all();
        }
    }

    /// Waits for about `pause`, or until the queue is closed.
    fn wait_for_retry(&self, queue: MutexGuard<'_, PeriodQueue>, pause: Duration) {
        let was_closed = queue.is_closed;
        // The jitter keeps a fleet of machines from coming back all at once.
        let timeout = if was_closed { FIRST_PAUSE } else { pause.mul_f64(0.5 + fastrand::f64() / 2.0) };
        drop(self.changed.wait_timeout_while(queue, timeout, |queue| queue.is_closed == was_closed));
    }
}

impl DeliveryFailure {
    fn warning(&self) -> String {
        match self {
            Self::Temporary(cause) => format!("{cause}; periods are kept, and it is tried again"),
            Self::Permanent(cause) => format!("{cause}; such periods are dropped"),
        }
    }
}

#[test]
fn a_full_queue_drops_and_counts_the_oldest_that_is_not_under_way() {
    let (mut queue, epoch) = (PeriodQueue::default(), std::time::SystemTime::UNIX_EPOCH);
    for second in 0..20 {
        let start = epoch + Duration::from_secs(second);
        queue.push(Arc::new(EncodedPeriod {
            start,
            end: start,
            is_empty: false,
            pprof: vec![0; MOST_BYTES / 4],
        }));
    }
    let starts = queue.periods.iter().map(|period| period.start.duration_since(epoch).unwrap().as_secs());
    assert_eq!((Vec::from_iter(starts), queue.dropped, queue.bytes), (vec![0, 17, 18, 19], 16, MOST_BYTES));
}
