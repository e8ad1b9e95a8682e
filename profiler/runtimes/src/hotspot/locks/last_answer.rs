//! The recorder asks about several waiters in a row, and most of them wait for the same lock. One answer serves for those.

use super::JavaWait;

/// In nanoseconds. That is about as long as it would take to read the lock for each of them.
const FRESH_FOR: u64 = 150_000;

#[derive(Default)]
pub(super) struct LastAnswer {
    lock_address: u64,
    time: u64,
    wait: Option<JavaWait>,
}

impl LastAnswer {
    pub(super) fn or_read(
        &mut self,
        lock_address: u64,
        read: impl FnOnce() -> Option<JavaWait>,
    ) -> Option<JavaWait> {
        let now = jitperf_sampler::now();
        if lock_address != self.lock_address || now > self.time + FRESH_FOR {
            *self = Self { lock_address, time: now, wait: read() };
        }
        self.wait.clone()
    }
}
