//! The interface of a walker, which reads the interpreted frames of one language.

use crate::{AddressSpace, sys};

/// Delivers one message. It returns `None` if there is no room for the message.
///
/// A walker describes each piece of code only once, so a message for which this returns `Some` must not be lost.
pub type SendMessage<'a> = dyn FnMut(&[u8]) -> Option<()> + 'a;

/// Reads the interpreted frames of a thread that stands still.
///
/// `default` allocates all the memory that walks need. One walker then serves any thread of any process, one at a
/// time.
pub trait Walker: Default {
    /// What is known of the interpreter in one address space, such as its version and the addresses of its variables.
    type Interpreter;

    /// Sends a [description](crate::CodeDescription) of each piece of code that is new, and then the
    /// [walk](crate::Walk).
    ///
    /// This may run in a signal handler. It must not allocate, take a lock, or call the interpreter.
    fn walk(
        &mut self,
        interpreter: &Self::Interpreter,
        space: AddressSpace,
        thread: SampledThread,
        moment: SampleMoment,
        send: &mut SendMessage<'_>,
    );
}

/// Why the frames of an interpreter cannot be read.
#[derive(Debug, PartialEq, Eq)]
pub enum WalkRefusal {
    /// The process's memory may not be read, or the process has ended.
    Unreadable,
    /// The walker does not know this version or build. The text says how it differs.
    Unknown(String),
}

/// The thread whose frames are read.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct SampledThread {
    pub pid: u32,
    pub tid: u32,
    /// An address within libc's descriptor of the thread, to which `pthread_self` points, or 0 if none is known.
    /// Unlike `tid`, it is the same in every pid namespace.
    pub descriptor: u64,
}

impl SampledThread {
    pub fn of_another_process(pid: u32, tid: u32) -> Self {
        Self { pid, tid, descriptor: sys::robust_list(tid) }
    }

    /// Whether this is the thread for which an interpreter has noted this `pthread_self` and this id.
    pub fn is(&self, pthread_self: u64, tid: u64) -> bool {
        /// libc's descriptor of a thread is smaller than this.
        const DESCRIPTOR_SIZE: u64 = 2048;
        if self.descriptor != 0 {
            self.descriptor.wrapping_sub(pthread_self) < DESCRIPTOR_SIZE
        } else {
            tid == self.tid.into()
        }
    }

    pub fn is_known_as(&self, known: KnownThread) -> bool {
        self.is(known.pthread_self, known.tid)
    }
}

/// A thread as its runtime knows it. Compare it with [`SampledThread::is_known_as`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KnownThread {
    /// What `pthread_self` returns in the thread.
    pub pthread_self: u64,
    /// The thread's id in its own pid namespace, or 0 if the runtime does not keep that.
    pub tid: u64,
}

/// When and where a thread stood still.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct SampleMoment {
    pub time: u64,
    pub instruction_pointer: u64,
    pub stack_pointer: u64,
}

impl SampleMoment {
    /// Whether the thread has not run since a walk that ended at `end`.
    ///
    /// A sample that is taken during a walk brings its signal right after the walk. If each walk led to another, the
    /// thread would never get to run. So a walker answers with [`walk_between`](crate::MessageBuilder::walk_between).
    pub fn is_right_after(self, end: Self) -> bool {
        /// The longest that the kernel takes from one signal's return to the next signal, in nanoseconds.
        const SIGNAL_LATENCY: u64 = 30_000;
        self.instruction_pointer == end.instruction_pointer
            && self.stack_pointer == end.stack_pointer
            && self.time < end.time + SIGNAL_LATENCY
    }
}
