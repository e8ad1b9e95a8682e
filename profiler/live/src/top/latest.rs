//! Passes the samples from the engine's thread to the display's.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jitperf_stacks::Stacks;

/// Holds only the newest period, so a slow display misses tables and does not hold up the engine.
#[derive(Default)]
pub(super) struct LatestStacks {
    update: Mutex<Update>,
    changed: Condvar,
    /// The display sets this flag, and the engine clears it when it has dropped its samples.
    pub(super) wants_reset: AtomicBool,
}

#[derive(Default)]
pub(super) struct Update {
    /// The newest samples that the display has not taken.
    pub(super) stacks: Option<Stacks>,
    pub(super) has_sampling_ended: bool,
}

impl LatestStacks {
    fn lock(&self) -> MutexGuard<'_, Update> {
        self.update.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn put(&self, stacks: Stacks) {
        self.lock().stacks = Some(stacks);
        self.changed.notify_all();
    }

    pub(super) fn end_sampling(&self) {
        self.lock().has_sampling_ended = true;
        self.changed.notify_all();
    }

    /// Waits for new samples or for the end of the sampling, but no longer than `timeout`.
    pub(super) fn take(&self, timeout: Duration) -> Update {
        let is_empty = |update: &mut Update| update.stacks.is_none() && !update.has_sampling_ended;
        let waited = self.changed.wait_timeout_while(self.lock(), timeout, is_empty);
        let (mut update, _) = waited.unwrap_or_else(PoisonError::into_inner);
        Update { stacks: update.stacks.take(), has_sampling_ended: update.has_sampling_ended }
    }

    /// Asks the engine to drop the samples so far, which it does within a round.
    pub(super) fn reset(&self) {
        self.wants_reset.store(true, Relaxed);
        self.lock().stacks = None;
    }
}
