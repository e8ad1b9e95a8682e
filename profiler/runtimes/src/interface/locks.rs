//! What a runtime tells of the locks for which its threads wait.

use jitperf_sampler::SampledThread;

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
    /// The address on which it waits, if the call is `futex`.
    pub futex: Option<u64>,
}

/// A lock for which a thread waits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LockWait {
    /// What reports call the lock, such as `GIL`. All locks of one class have the same name.
    pub name: String,
    /// `None` if the lock has no one holder, or if the holder is not known.
    pub holder: Option<KnownThread>,
}

/// A thread as its runtime knows it. Compare it with [`SampledThread::is`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KnownThread {
    /// What `pthread_self` returns in the thread.
    pub pthread_self: u64,
    /// The thread's id in its own pid namespace, or 0 if the runtime does not keep that.
    pub tid: u64,
}
