//! Finds `PyThreadState`s. A thread has one in each interpreter that it has entered.

use jitperf_sampler::{KnownThread, MemoryReader};

use crate::Cpython;

/// Other threads change the lists while we read them, and a list may then seem endless.
const MOST_STEPS: usize = 10_000;

/// A `PyThreadState`.
pub(crate) struct PyThreadState {
    pub(crate) address: u64,
    pub(crate) owner: KnownThread,
    /// What leads to the state's innermost frame.
    pub(crate) frame: u64,
    next: u64,
}

impl PyThreadState {
    pub(crate) fn read(python: &Cpython, memory: &mut MemoryReader, address: u64) -> Option<Self> {
        let offsets = python.layout.thread;
        let next_offset = python.layout.lists.next_thread;
        let last_offset = offsets.frame.max(offsets.id).max(offsets.native_id).max(next_offset);
        // From 3.13 on the offsets come from the process, so they may be anything.
        let size = u16::try_from(last_offset.checked_add(8)?).ok()?;
        let fields = memory.fields(address, size.into())?;
        let tid = if offsets.native_id == 0 { 0 } else { fields.word(offsets.native_id) };
        let owner = KnownThread { pthread_self: fields.word(offsets.id), tid };
        Some(Self { address, owner, frame: fields.word(offsets.frame), next: fields.word(next_offset) })
    }
}

/// In `_PyRuntime`, the pointer to the main interpreter follows the pointer to the newest.
fn newest_and_main_interpreter(python: &Cpython, memory: &MemoryReader) -> Option<[u64; 2]> {
    let mut pointers = [[0; 8]; 2];
    let address = python.runtime.checked_add(python.layout.lists.interpreters)?;
    memory.read(address, pointers.as_flattened_mut())?;
    Some(pointers.map(u64::from_ne_bytes))
}

pub(crate) fn has_subinterpreters(python: &Cpython, memory: &MemoryReader) -> Option<bool> {
    let [newest, main] = newest_and_main_interpreter(python, memory)?;
    Some(newest != main)
}

pub(crate) fn main_interpreter(python: &Cpython, memory: &MemoryReader) -> Option<u64> {
    let [_newest, main] = newest_and_main_interpreter(python, memory)?;
    Some(main)
}

/// Calls `visit` for each state of every thread, from the newest interpreter to the main one. Returns `None` if a list
/// cannot be read to its end, or as soon as `visit` does.
pub(crate) fn visit_states(
    python: &Cpython,
    memory: &mut MemoryReader,
    mut visit: impl FnMut(&mut MemoryReader, &PyThreadState) -> Option<()>,
) -> Option<()> {
    let lists = python.layout.lists;
    let mut steps_left = MOST_STEPS;
    let mut interpreter = memory.word(python.runtime, lists.interpreters)?;
    while interpreter != 0 {
        let mut address = memory.word(interpreter, lists.threads)?;
        while address != 0 {
            let state = PyThreadState::read(python, memory, address)?;
            visit(memory, &state)?;
            steps_left = steps_left.checked_sub(1)?;
            address = state.next;
        }
        steps_left = steps_left.checked_sub(1)?;
        interpreter = memory.word(interpreter, lists.next_interpreter)?;
    }
    Some(())
}
