//! The fields of `_asyncio`'s futures and tasks. No header has these, so they are listed here.
//!
//! A field is given by its index among the words that follow an object's header.

use super::heap::{Heap, ObjectKind};
use crate::layout::Layout;

/// The fields of a future, which a task has too.
const LOOP: u64 = 0;
pub(super) const FIRST_CALLBACK: u64 = 1;
/// A list of the later callbacks, each in a tuple with its context.
pub(super) const MORE_CALLBACKS: u64 = 3;

/// The field with the future that a task waits for. The coroutine, the name and the context follow.
fn waiter_field(layout: &Layout) -> u64 {
    match layout.minor {
        9 => 16,
        10 => 17,
        11 | 12 => 14,
        13 => 12,
        _ => 13,
    }
}

/// From 3.14 on, where a task has its node in its thread's list of tasks, in bytes.
pub(super) fn offset_of_node(layout: &Layout) -> u64 {
    layout.builtins.header + 8 * (waiter_field(layout) + 4)
}

/// A task. All fields are addresses.
#[derive(Clone, Copy)]
pub(super) struct PyTask {
    pub(super) address: u64,
    pub(super) event_loop: u64,
    /// It is 0 while the task runs, before it has begun, and after a bare `yield`.
    pub(super) waiter: u64,
    pub(super) coroutine: u64,
    /// A `str`, or from 3.12 on the number in a default name.
    pub(super) name: u64,
}

impl PyTask {
    /// `None` if there is no task at this address.
    pub(super) fn read(heap: &mut Heap<'_>, address: u64) -> Option<Self> {
        if heap.kind_of(address)? != ObjectKind::Task {
            return None;
        }
        let waiter = waiter_field(heap.layout);
        Some(Self {
            address,
            event_loop: heap.field(address, LOOP)?,
            waiter: heap.field(address, waiter)?,
            coroutine: heap.field(address, waiter + 1)?,
            name: heap.field(address, waiter + 2)?,
        })
    }
}
