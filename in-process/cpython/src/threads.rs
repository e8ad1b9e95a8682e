//! Finds a thread's states. It has one in each interpreter that it has entered.

use jitperf_sampler::{MemoryReader, SampledThread};

use crate::Cpython;

/// Lists change under us, and may then seem endless.
const MOST_STATES: usize = 10_000;
/// libc's description of a thread is smaller than this.
const DESCRIPTOR_SIZE: u64 = 2048;

pub(crate) struct State {
    pub(crate) address: u64,
    /// What leads to its innermost frame, if it is the thread's.
    pub(crate) frame: Option<u64>,
    next: u64,
}

impl State {
    pub(crate) fn read(
        python: &Cpython,
        memory: &mut MemoryReader,
        address: u64,
        thread: SampledThread,
    ) -> Option<Self> {
        let (layout, next) = (python.layout.thread, python.layout.lists.next_thread);
        let size = layout.frame.max(layout.id).max(layout.native_id).max(next).checked_add(8)?;
        let fields = memory.fields(address, u16::try_from(size).ok()?.into())?;
        let is_own = match thread.descriptor {
            0 => layout.native_id != 0 && fields.word(layout.native_id) == thread.tid.into(),
            descriptor => descriptor.wrapping_sub(fields.word(layout.id)) < DESCRIPTOR_SIZE,
        };
        Some(Self { address, frame: is_own.then(|| fields.word(layout.frame)), next: fields.word(next) })
    }
}

pub(crate) fn has_subinterpreters(python: &Cpython, memory: &mut MemoryReader) -> Option<bool> {
    // The main interpreter follows the newest.
    let mut both = [[0; 8]; 2];
    let address = python.runtime.checked_add(python.layout.lists.interpreters)?;
    memory.read(address, both.as_flattened_mut())?;
    Some(both[0] != both[1])
}

/// Visits the thread's states, from the newest interpreter to the main one.
pub(crate) fn search(
    python: &Cpython,
    memory: &mut MemoryReader,
    thread: SampledThread,
    mut visit: impl FnMut(&mut MemoryReader, u64, u64) -> Option<()>,
) -> Option<()> {
    let (lists, mut steps) = (python.layout.lists, 0..MOST_STATES);
    let mut interpreter = memory.word(python.runtime, lists.interpreters)?;
    while interpreter != 0 {
        let mut next = memory.word(interpreter, lists.threads)?;
        while next != 0 {
            let state = State::read(python, memory, next, thread)?;
            if let Some(frame) = state.frame {
                visit(memory, state.address, frame)?;
            }
            next = steps.next().map(|_| state.next)?;
        }
        interpreter = steps.next().and_then(|_| memory.word(interpreter, lists.next_interpreter))?;
    }
    Some(())
}
