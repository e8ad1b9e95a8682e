//! Finds a thread's `PyThreadState`s. A thread has one in each interpreter that it has entered.

use jitperf_sampler::{MemoryReader, SampledThread};

use crate::Cpython;

/// Other threads change the lists while we read them, and a list may then seem endless.
const MOST_STEPS: usize = 10_000;

/// A `PyThreadState`.
pub(crate) struct PyThreadState {
    pub(crate) address: u64,
    /// Whether the state belongs to the thread that is being walked.
    pub(crate) is_own: bool,
    /// What leads to the state's innermost frame.
    pub(crate) frame: u64,
    next: u64,
}

impl PyThreadState {
    pub(crate) fn read(
        python: &Cpython,
        memory: &mut MemoryReader,
        address: u64,
        thread: SampledThread,
    ) -> Option<Self> {
        let offsets = python.layout.thread;
        let next_offset = python.layout.lists.next_thread;
        let last_offset = offsets.frame.max(offsets.id).max(offsets.native_id).max(next_offset);
        // From 3.13 on the offsets come from the process, so they may be anything.
        let size = u16::try_from(last_offset.checked_add(8)?).ok()?;
        let fields = memory.fields(address, size.into())?;
        let native_id = if offsets.native_id == 0 { 0 } else { fields.word(offsets.native_id) };
        let is_own = thread.is(fields.word(offsets.id), native_id);
        Some(Self { address, is_own, frame: fields.word(offsets.frame), next: fields.word(next_offset) })
    }
}

pub(crate) fn has_subinterpreters(python: &Cpython, memory: &mut MemoryReader) -> Option<bool> {
    // In `_PyRuntime`, the pointer to the main interpreter follows the pointer to the newest.
    let mut pointers = [[0; 8]; 2];
    let address = python.runtime.checked_add(python.layout.lists.interpreters)?;
    memory.read(address, pointers.as_flattened_mut())?;
    let [newest, main] = pointers;
    Some(newest != main)
}

/// Calls `visit` for each of the thread's states, from the newest interpreter to the main one. Returns `None` if a
/// list cannot be read to its end, or as soon as `visit` does.
pub(crate) fn visit_own_states(
    python: &Cpython,
    memory: &mut MemoryReader,
    thread: SampledThread,
    mut visit: impl FnMut(&mut MemoryReader, &PyThreadState) -> Option<()>,
) -> Option<()> {
    let lists = python.layout.lists;
    let mut steps_left = MOST_STEPS;
    let mut interpreter = memory.word(python.runtime, lists.interpreters)?;
    while interpreter != 0 {
        let mut address = memory.word(interpreter, lists.threads)?;
        while address != 0 {
            let state = PyThreadState::read(python, memory, address, thread)?;
            if state.is_own {
                visit(memory, &state)?;
            }
            steps_left = steps_left.checked_sub(1)?;
            address = state.next;
        }
        steps_left = steps_left.checked_sub(1)?;
        interpreter = memory.word(interpreter, lists.next_interpreter)?;
    }
    Some(())
}
