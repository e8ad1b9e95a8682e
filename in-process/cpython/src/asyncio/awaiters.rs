//! Finds the task that awaits another, through the callbacks that asyncio has added to the awaited one.
//!
//! Only asyncio's own callbacks count. Any other may hold a future for reasons that we do not know.

use super::heap::{Heap, ObjectKind};
use super::task::{FIRST_CALLBACK, MORE_CALLBACKS, PyTask};
use crate::dict::attribute;
use crate::text::PyStr;

/// The closures by which `gather`, `wait` and `shield` finish the one future that they have made.
const RELAYS: [&str; 3] = ["_done_callback", "_on_completion", "_inner_done_callback"];
/// Up to 3.11, `wait_for` calls this with its future.
const RELEASE: &str = "_release_waiter";
/// The method by which a `TaskGroup` hears of a child's end.
const GROUP_CALLBACK: &str = "_on_task_done";

/// So many futures may lie between two tasks, as in `gather(gather(shield(task)))`.
const MOST_FUTURES_BETWEEN: usize = 16;
const MOST_CALLBACKS: u64 = 8;
const MOST_CELLS: u64 = 16;

/// Where a callback leads.
enum Successor {
    Task(PyTask),
    Future(u64),
}

/// Of several tasks that await this one, the first.
pub(super) fn awaiter_of(heap: &mut Heap<'_>, task: &PyTask) -> Option<PyTask> {
    let mut future = task.address;
    for _ in 0..MOST_FUTURES_BETWEEN {
        match successor_of(heap, future)? {
            Successor::Task(awaiter) => return Some(awaiter),
            Successor::Future(next) => future = next,
        }
    }
    None
}

fn successor_of(heap: &mut Heap<'_>, future: u64) -> Option<Successor> {
    let first = heap.field(future, FIRST_CALLBACK)?;
    if let Some(successor) = follow_callback(heap, future, first) {
        return Some(successor);
    }
    let list = heap.field(future, MORE_CALLBACKS).filter(|&list| list != 0)?;
    let items = heap.word(list, heap.layout.builtins.list_items)?;
    let count = heap.word(list, heap.layout.object.length)?;
    (0..count.min(MOST_CALLBACKS)).find_map(|index| {
        let with_context = heap.word(items, 8 * index)?;
        let callback = heap.tuple_item(with_context, 0)?;
        follow_callback(heap, future, callback)
    })
}

fn follow_callback(heap: &mut Heap<'_>, future: u64, callback: u64) -> Option<Successor> {
    match heap.kind_of(callback)? {
        ObjectKind::TaskWakeup => woken_task(heap, future, callback, 0),
        ObjectKind::BuiltinMethod => woken_task(heap, future, callback, 1),
        ObjectKind::Method if is_named(heap, callback, GROUP_CALLBACK) => {
            let group = heap.field(callback, 1)?;
            let parent = attribute(heap.layout, heap.memory, group, "_parent_task")?;
            PyTask::read(heap, parent).map(Successor::Task)
        }
        ObjectKind::Partial if is_named(heap, callback, RELEASE) => {
            let arguments = heap.field(callback, 1)?;
            heap.tuple_item(arguments, 0).map(Successor::Future)
        }
        ObjectKind::Function if RELAYS.iter().any(|name| is_named(heap, callback, name)) => {
            future_in_closure(heap, callback).map(Successor::Future)
        }
        _ => None,
    }
}

/// The task in this field of the callback, if that task waits for the future.
fn woken_task(heap: &mut Heap<'_>, future: u64, callback: u64, field: u64) -> Option<Successor> {
    let task = heap.field(callback, field)?;
    PyTask::read(heap, task).filter(|task| task.waiter == future).map(Successor::Task)
}

/// Whether a function has this name, or a method or a `partial` has such a function in its first field.
fn is_named(heap: &mut Heap<'_>, callable: u64, name: &str) -> bool {
    let mut read_name = || {
        let is_function = heap.kind_of(callable)? == ObjectKind::Function;
        let function = if is_function { callable } else { heap.field(callable, 0)? };
        if heap.kind_of(function)? != ObjectKind::Function {
            return None;
        }
        let text = heap.word(function, heap.layout.builtins.function_name)?;
        PyStr::at(heap.layout, heap.memory, text)
    };
    read_name().is_some_and(|own| own.equals(name, heap.memory))
}

fn future_in_closure(heap: &mut Heap<'_>, function: u64) -> Option<u64> {
    let cells = heap.word(function, heap.layout.builtins.closure)?;
    for index in 0..MOST_CELLS {
        let cell = heap.tuple_item(cells, index)?;
        let contents = heap.field(cell, 0)?;
        if heap.kind_of(contents) == Some(ObjectKind::Future) {
            return Some(contents);
        }
    }
    None
}
