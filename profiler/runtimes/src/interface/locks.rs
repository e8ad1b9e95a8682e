//! What a runtime tells of the locks for which its threads wait.

use jitperf_sampler::{KnownThread, SampledThread};

use crate::LoadedRuntime;

/// The reader of the first of a process's runtimes that has one.
pub fn find_lock_reader(all_loaded: &[LoadedRuntime]) -> Option<Box<dyn LockReader>> {
    all_loaded.iter().find_map(|loaded| loaded.runtime.lock_reader(loaded))
}

/// Reads from outside which lock a thread waits for. It stops no thread.
///
/// The recorder asks up to a thousand times a second, on the thread that drains the samples. So an answer should take
/// only a few reads of memory.
pub trait LockReader: Send {
    /// `None` if the thread waits for none of the runtime's locks, or if that cannot be told for certain.
    fn wait_of(&mut self, thread: &BlockedThread) -> Option<LockWait>;
}

/// A thread that is in a system call.
#[derive(Clone, Copy)]
pub struct BlockedThread {
    /// The thread.
    pub thread: SampledThread,
    /// The address on which it waits, if the call is `futex`. For a call that has been restarted, it may be any number.
    pub futex: Option<u64>,
}

/// A lock for which a thread waits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LockWait {
    /// What reports call the lock, which is `GIL`, `monitor CLASS` or `lock CLASS`.
    pub name: String,
    /// `None` if the lock has no one holder, or if the holder is not known.
    pub holder: Option<KnownThread>,
}
