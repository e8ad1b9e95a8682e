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
/// A period is dropped once it has been refused so many times, each after another period was taken.
const MOST_STRIKES: u32 = 5;

/// A place to which periods are delivered.
pub(super) trait Outlet: Send + 'static {
    /// What messages call the outlet.
    fn name(&self) -> String;

    /// `pprof` is one of the period's parts.
    fn deliver(&mut self, period: &EncodedPeriod, pprof: &[u8]) -> Result<(), DeliveryFailure>;
}

pub(super) struct DeliveryFailure {
    pub(super) kind: FailureKind,
    pub(super) cause: String,
    /// What the server has said, which may differ from try to try.
    pub(super) words: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FailureKind {
    /// No period would have been taken.
    Unreachable,
    /// The server has answered, and the fault may be its own or the period's.
    Refused,
    /// This period will never be taken.
    Permanent,
}

struct QueuedPeriod {
    period: Arc<EncodedPeriod>,
    delivered_parts: usize,
    strikes: u32,
    /// The queue's count of delivered periods when this one was last refused.
    delivered_at_refusal: Option<u64>,
}

#[derive(Default)]
struct PeriodQueue {
    /// The first period stays here while it is being delivered.
    periods: VecDeque<QueuedPeriod>,
    bytes: usize,
    delivered: u64,
    empty: u64,
    dropped: u64,
    is_closed: bool,
}

impl PeriodQueue {
    fn push(&mut self, period: EncodedPeriod) {
        self.bytes += period.size();
        let period = Arc::new(period);
        self.periods.push_back(QueuedPeriod {
            period,
            delivered_parts: 0,
            strikes: 0,
            delivered_at_refusal: None,
        });
        while self.periods.len() > 2 && (self.bytes > MOST_BYTES || self.periods.len() > MOST_PERIODS) {
            let oldest = (1..self.periods.len()).min_by_key(|&index| self.periods[index].period.start);
            self.remove(oldest.unwrap_or(1));
            self.dropped += 1;
        }
    }

    fn remove(&mut self, index: usize) {
        self.bytes -= self.periods.remove(index).map_or(0, |queued| queued.period.size());
    }

    /// Puts the first period last, so that it holds up no other. Returns whether it is dropped instead.
    fn note_refusal(&mut self) -> bool {
        let Some(first) = self.periods.front_mut() else { return false };
        let earlier = first.delivered_at_refusal.replace(self.delivered);
        first.strikes += u32::from(earlier.is_some_and(|delivered| delivered < self.delivered));
        if first.strikes < MOST_STRIKES {
            self.periods.rotate_left(1);
            return false;
        }
        self.remove(0);
        self.dropped += 1;
        true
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

    pub(super) fn add(&self, period: EncodedPeriod) {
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
        format!(
            "{}: {} delivered, {dropped} dropped",
            self.state.name,
            counted(queue.delivered + queue.empty, "period")
        )
    }
}

impl OutboxState {
    fn lock(&self) -> MutexGuard<'_, PeriodQueue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn warn(&self, text: String) {
        let _ = self.warnings.send(format!("{}: {text}", self.name));
    }

    /// Waits for a period, and returns it with the number of its parts that have been delivered. `None` once the queue is closed
    /// and empty.
    fn next(&self) -> Option<(Arc<EncodedPeriod>, usize)> {
        let waited =
            self.changed.wait_while(self.lock(), |queue| queue.periods.is_empty() && !queue.is_closed);
        let queue = waited.unwrap_or_else(PoisonError::into_inner);
        queue.periods.front().map(|queued| (Arc::clone(&queued.period), queued.delivered_parts))
    }

    /// Delivers periods until the queue is closed and empty.
    fn serve(&self, mut outlet: impl Outlet) {
        let mut pause = FIRST_PAUSE;
        let mut last_fault = None;
        while let Some((period, delivered_parts)) = self.next() {
            let part = period.parts.get(delivered_parts);
            let failure = part.and_then(|pprof| outlet.deliver(&period, pprof).err());
            let mut queue = self.lock();

            // The user hears of a fault when it starts, when it changes, and when it is over.
            let fault = failure.as_ref().map(|failure| (failure.kind, failure.cause.clone()));
            if part.is_some() && fault != last_fault {
                self.warn(match &failure {
                    Some(failure) => failure.warning(),
                    None => format!("it works again; {} dropped so far", counted(queue.dropped, "period")),
                });
                last_fault = fault;
            }

            match failure.map(|failure| failure.kind) {
                None if delivered_parts + 1 < period.parts.len() => {
                    if let Some(first) = queue.periods.front_mut() {
                        first.delivered_parts += 1;
                    }
                }
                None => {
                    // A period without samples is not sent, and so does not show that the server works.
                    if part.is_some() {
                        queue.delivered += 1
                    } else {
                        queue.empty += 1
                    }
                    queue.remove(0);
                }
                Some(FailureKind::Permanent) => {
                    queue.dropped += 1;
                    queue.remove(0);
                }
                Some(kind) => {
                    if kind == FailureKind::Refused && queue.note_refusal() {
                        self.warn(
                            "a period is dropped, since it is refused again and again while others are taken"
                                .into(),
                        );
                    }
                    self.changed.notify_all();
                    self.wait_for_retry(queue, pause);
                    pause = LONGEST_PAUSE.min(2 * pause);
                    continue;
                }
            }
            if part.is_some() {
                pause = FIRST_PAUSE;
            }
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
    pub(super) fn unreachable(cause: &str) -> Self {
        Self { kind: FailureKind::Unreachable, cause: cause.to_owned(), words: String::new() }
    }

    fn warning(&self) -> String {
        let words = if self.words.is_empty() { String::new() } else { format!(" ({})", self.words) };
        let outcome = match self.kind {
            FailureKind::Unreachable | FailureKind::Refused => "periods are kept, and it is tried again",
            FailureKind::Permanent => "such periods are dropped",
        };
        format!("{}{words}; {outcome}", self.cause)
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    fn queue_of(count: u64, size: usize) -> PeriodQueue {
        let mut queue = PeriodQueue::default();
        for second in 0..count {
            let start = SystemTime::UNIX_EPOCH + Duration::from_secs(second);
            queue.push(EncodedPeriod { start, end: start, parts: vec![vec![0; size]] });
        }
        queue
    }

    fn starts(queue: &PeriodQueue) -> Vec<u64> {
        let start_of = |queued: &QueuedPeriod| queued.period.start.duration_since(SystemTime::UNIX_EPOCH);
        queue.periods.iter().map(|queued| start_of(queued).unwrap().as_secs()).collect()
    }

    #[test]
    fn a_full_queue_drops_and_counts_the_oldest_that_is_not_under_way() {
        let queue = queue_of(20, MOST_BYTES / 4);
        assert_eq!((starts(&queue), queue.dropped, queue.bytes), (vec![0, 17, 18, 19], 16, MOST_BYTES));
    }

    #[test]
    fn a_refused_period_holds_up_no_other_and_is_dropped_only_if_others_are_taken() {
        let mut queue = queue_of(3, 1);
        assert!((0..100).all(|_| !queue.note_refusal()));
        assert_eq!(starts(&queue), [1, 2, 0]);

        let mut queue = queue_of(1, 1);
        let mut refusals = 1;
        while !queue.note_refusal() {
            queue.delivered += 1;
            refusals += 1;
        }
        assert_eq!((refusals, queue.dropped, queue.bytes), (MOST_STRIKES + 1, 1, 0));
    }
}
