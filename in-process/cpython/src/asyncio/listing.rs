//! Lists the tasks of a process that runs on.
//!
//! A list has a handle for each task. Most tasks of a long list are never read, so a handle is whatever costs least.

use jitperf_sampler::{AddressSpace, MOST_LISTED_TASKS, MemoryReader};

use super::heap::Heap;
use super::task::offset_of_node;
use crate::layout::Layout;

/// How often to go back in a list that has changed while it was read.
const MOST_RETRIES: usize = 64;

/// Up to 3.13, appends the weak references in a set.
pub(super) fn list_set(
    layout: &Layout,
    memory: &MemoryReader,
    set: u64,
    handles: &mut Vec<u64>,
) -> Option<()> {
    /// The hash of an entry that has been deleted.
    const DELETED: [u8; 8] = [0xff; 8];
    /// A set is between an eighth and three fifths full after it has grown.
    const MOST_SLOTS: u64 = 8 * MOST_LISTED_TASKS as u64;
    const SLOTS_IN_A_READ: u64 = 4096;
    let mask = memory.word(set, layout.builtins.set_mask)?;
    let table = memory.word(set, layout.builtins.set_table)?;
    let slot_count = mask.saturating_add(1).min(MOST_SLOTS);
    let mut slots = vec![[[0; 8]; 2]; slot_count.min(SLOTS_IN_A_READ) as usize];
    for first in (0..slot_count).step_by(slots.len()) {
        memory.read(table.checked_add(16 * first)?, slots.as_flattened_mut().as_flattened_mut())?;
        for &[key, hash] in &slots {
            if key != [0; 8] && hash != DELETED && handles.len() < MOST_LISTED_TASKS {
                handles.push(u64::from_ne_bytes(key));
            }
        }
    }
    // A set that has grown meanwhile has freed the table.
    (memory.word(set, layout.builtins.set_table)? == table).then_some(())
}

/// From 3.14 on, appends the nodes of the circular list that starts at `head`.
pub(super) fn list_nodes(
    space: &AddressSpace,
    memory: &mut MemoryReader,
    head: u64,
    handles: &mut Vec<u64>,
) -> Option<()> {
    const NEXT: u64 = 0;
    const PREVIOUS: u64 = 8;
    let first = handles.len();
    let mut retries_left = MOST_RETRIES;
    let mut steps_back = 0;
    while handles.len() < MOST_LISTED_TASKS {
        let current = handles[first..].last().copied().unwrap_or(head);
        let mut read_next = || {
            let next = memory.fields(current, 16)?.word(NEXT);
            (memory.fields(next, 16)?.word(PREVIOUS) == current).then_some(next)
        };
        match read_next() {
            Some(next) if next == head => break,
            Some(next) => {
                handles.push(next);
                steps_back = 0;
            }
            // A neighbour has changed since its page was read. If that happens again, the current task has ended.
            None => {
                retries_left = retries_left.checked_sub(1)?;
                handles.truncate(handles.len().saturating_sub(steps_back).max(first));
                steps_back = (2 * steps_back + 1).min(MOST_LISTED_TASKS);
                memory.reset(space.clone());
            }
        }
    }
    Some(())
}

/// The address of the task that a handle stands for.
pub(super) fn task_of(heap: &mut Heap<'_>, handle: u64) -> Option<u64> {
    if heap.layout.minor >= 14 {
        handle.checked_sub(offset_of_node(heap.layout))
    } else {
        heap.field(handle, 0)
    }
}
