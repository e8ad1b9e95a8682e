//! Tells whether a thread waits for the GIL, and which thread holds it. That takes no symbol but `_PyRuntime`.

use jitperf_sampler::{AddressSpace, KnownThread, MemoryReader};

use crate::Cpython;
use crate::threads::PyThreadState;

/// The size of the GIL's two condition variables and two mutexes. A thread that waits for the GIL sleeps on one of them.
const SIZE_OF_LOCKS: u64 = if cfg!(target_arch = "aarch64") { 2 * (48 + 48) } else { 2 * (48 + 40) };
const MOST_INTERPRETERS: usize = 256;

/// One interpreter's GIL.
pub struct Gil {
    address: u64,
}

impl Gil {
    /// The GIL to which the address belongs on which a thread waits in `futex`.
    pub fn with_futex(python: &Cpython, space: &AddressSpace, futex: u64) -> Option<Self> {
        let layout = &python.layout;
        let if_within = |owner: u64| {
            let address = owner.wrapping_add(layout.interpreter.gil);
            let offset = futex.wrapping_sub(address).wrapping_sub(layout.gil.first_lock);
            (offset < SIZE_OF_LOCKS).then_some(Self { address })
        };
        if layout.minor < 12 {
            return if_within(python.runtime);
        }
        let mut interpreter = space.word(python.runtime, layout.lists.interpreters)?;
        for _ in 0..MOST_INTERPRETERS {
            if let Some(gil) = if_within(interpreter) {
                return Some(gil);
            }
            interpreter = space.word(interpreter, layout.lists.next_interpreter).filter(|&next| next != 0)?;
        }
        None
    }

    /// `None` while the GIL passes from one thread to the next.
    pub fn holder(&self, python: &Cpython, memory: &mut MemoryReader) -> Option<KnownThread> {
        let offsets = python.layout.gil;
        let fields = memory.fields(self.address, offsets.first_lock as usize)?;
        if fields.int(offsets.locked) != 1 {
            return None;
        }
        let state = fields.word(offsets.holder);
        Some(PyThreadState::read(python, memory, state)?.owner)
    }
}
