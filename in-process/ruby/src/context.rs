//! Finds the execution context that a thread is running. Each fiber has one.
//!
//! CRuby keeps it in a thread-local variable that newer versions hide. But the native stack holds pointers to it, and a
//! context knows the bounds of its own native stack. So the context whose stack has the stack pointer is the running one.

use std::ops::ControlFlow;

use jitperf_chain::{Chain, Memory, Thread};

use crate::layout::Layout;

/// The fields of an `rb_execution_context_t` that are the same in all versions.
const VM_STACK: u64 = 0;
const VM_STACK_WORDS: u64 = 8;
const CFP: u64 = 16;
const THREAD: u64 = 48;
/// The size of the native stack comes so many bytes after its top.
const STACK_SIZE_AFTER_START: u64 = 16;

pub(crate) fn running_chain(layout: &Layout, memory: &mut Memory, thread: &mut Thread) -> Option<Chain> {
    let stack_pointer = thread.stack_pointer();
    // The Ruby thread of the last walk leads to the running fiber without a search.
    let likely = memory.word(thread.root, layout.thread_context);
    if let Some(chain) = likely.and_then(|context| chain_of(layout, memory, context, stack_pointer)) {
        return Some(chain);
    }
    thread.search_sparingly(|thread| {
        let mut found = None;
        thread.search_stack(memory, u64::MAX, |memory, word| {
            found = chain_of(layout, memory, word, stack_pointer);
            if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        thread.root = memory.word(found?.coroutine, THREAD)?;
        found
    })
}

/// Returns `None` unless there is a context at this address, and its native stack has the stack pointer.
fn chain_of(layout: &Layout, memory: &mut Memory, context: u64, stack_pointer: u64) -> Option<Chain> {
    // Frames grow down from the end of the VM's stack.
    let frame_size = u64::from(layout.frame_size);
    let start = memory.word(context, VM_STACK)?;
    let end = start.checked_add(memory.word(context, VM_STACK_WORDS)?.checked_mul(8)?)?;
    let top = memory.word(context, CFP)?;
    if start == 0 || !(start..end).contains(&top) || !(end - top).is_multiple_of(frame_size) {
        return None;
    }

    let depth = memory.word(context, layout.stack_start)?.checked_sub(stack_pointer)?;
    if depth > memory.word(context, layout.stack_start + STACK_SIZE_AFTER_START)? {
        return None;
    }
    // Other data could pass the tests so far by chance, but would not lead back to a context of the same thread.
    let owner = memory.word(context, THREAD)?;
    let owners_context = memory.word(owner, layout.thread_context)?;
    if memory.word(owners_context, THREAD)? != owner {
        return None;
    }
    // The outermost frame is a dummy.
    Some(Chain { coroutine: context, top, first: end.checked_sub(2 * frame_size)? })
}
