//! The memory in which records go from the rings to the engine. Fresh pages would cost more than unwinding does.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};

use bytes::Bytes;

/// So many bytes are handed over at a time, unless a record is urgent.
pub(super) const BATCH: usize = 1 << 20;
/// While the engine holds this many bytes, the rings are left to fill, so that the kernel counts what is lost.
const MOST_IN_USE: usize = 96 << 20;
/// The most empty buffers that are kept for reuse.
const MOST_SPARE: usize = 4;
/// A buffer that has once grown in a burst must not keep that memory while it holds a usual batch.
const USUAL_CAPACITY: usize = BATCH + BATCH / 4;

pub(super) struct Buffers {
    /// The buffer that is being filled.
    pub(super) current: Vec<u8>,
    /// The bytes of all lent buffers.
    in_use: Arc<AtomicUsize>,
    spare: Receiver<Vec<u8>>,
    give_back: SyncSender<Vec<u8>>,
}

/// A buffer whose records the engine still holds.
struct LentBuffer {
    bytes: Vec<u8>,
    in_use: Arc<AtomicUsize>,
    give_back: Option<SyncSender<Vec<u8>>>,
}

impl Buffers {
    pub(super) fn new() -> Self {
        let (give_back, spare) = mpsc::sync_channel(MOST_SPARE);
        Self { current: Vec::new(), in_use: Arc::default(), spare, give_back }
    }

    pub(super) fn has_room(&self) -> bool {
        self.in_use.load(Relaxed) < MOST_IN_USE
    }

    /// Empties `current`. A few bytes are copied, so that they do not hold a whole buffer while they wait.
    pub(super) fn take(&mut self) -> Bytes {
        let is_large = self.current.len() > BATCH / 4;
        let mut bytes = if is_large {
            mem::replace(&mut self.current, self.spare.try_recv().unwrap_or_default())
        } else {
            self.current.clone()
        };
        self.current.clear();
        bytes.shrink_to(USUAL_CAPACITY);
        self.in_use.fetch_add(bytes.capacity(), Relaxed);
        Bytes::from_owner(LentBuffer {
            bytes,
            in_use: Arc::clone(&self.in_use),
            give_back: is_large.then(|| self.give_back.clone()),
        })
    }
}

impl AsRef<[u8]> for LentBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for LentBuffer {
    fn drop(&mut self) {
        self.in_use.fetch_sub(self.bytes.capacity(), Relaxed);
        if let Some(pool) = &self.give_back {
            self.bytes.clear();
            self.bytes.shrink_to(USUAL_CAPACITY);
            // If there are enough spare buffers, this one is freed.
            let _ = pool.try_send(mem::take(&mut self.bytes));
        }
    }
}

#[test]
fn the_memory_of_a_burst_counts_until_it_is_given_back_and_is_not_kept() {
    let mut buffers = Buffers::new();
    buffers.current.resize(MOST_IN_USE, 0);
    let burst = buffers.take();
    assert!(!buffers.has_room());
    drop(burst);
    buffers.current.resize(BATCH, 0);
    let _batch = buffers.take();
    assert!(buffers.has_room() && buffers.current.capacity() == USUAL_CAPACITY);
}
