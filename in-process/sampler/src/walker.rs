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
}

/// When and where a thread stood still.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct SampleMoment {
    pub time: u64,
    pub instruction_pointer: u64,
    pub stack_pointer: u64,
}
