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
        let first_lock = python.layout.gil.first_lock;
        Self::find(python, space, |gil| {
            futex.wrapping_sub(gil.address).wrapping_sub(first_lock) < SIZE_OF_LOCKS
        })
    }

    /// Whether a thread other than the one with this state holds a GIL.
    pub(crate) fn is_held_by_another(python: &Cpython, space: &AddressSpace, state: u64) -> bool {
        let offsets = python.layout.gil;
        let is_held = |gil: &Self| {
            space.word(gil.address, offsets.holder) != Some(state)
                && space.word(gil.address, offsets.locked).is_some_and(|word| word as u32 == 1)
        };
        Self::find(python, space, is_held).is_some()
    }

    fn find(python: &Cpython, space: &AddressSpace, is_wanted: impl Fn(&Self) -> bool) -> Option<Self> {
        let layout = &python.layout;
        let if_wanted = |owner: u64| {
            Some(Self { address: owner.wrapping_add(layout.interpreter.gil) }).filter(&is_wanted)
        };
        if layout.minor < 12 {
            return if_wanted(python.runtime);
        }
        let mut interpreter = space.word(python.runtime, layout.lists.interpreters)?;
        for _ in 0..MOST_INTERPRETERS {
            if let Some(gil) = if_wanted(interpreter) {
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
