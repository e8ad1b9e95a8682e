//! Finds a thread's running loop and running task, and the module `_asyncio`, which has the tasks up to 3.13.

use super::heap::{Heap, ObjectKind};
use super::task::PyTask;
use crate::dict::{DictEntries, attribute, item};
use crate::{Cpython, threads};

/// No program has more modules.
const MOST_MODULES: u64 = 1 << 15;
/// The dict of running tasks has an entry for each loop, and a few deleted ones.
const MOST_RUNNING_TASKS: u64 = 1024;

/// The containers of `_asyncio`, which stay the same objects for good. From 3.14 on it has none, and both are 0.
#[derive(Clone, Copy, Default)]
pub(super) struct AsyncioModule {
    /// A dict from each loop to the task that it is running.
    current_tasks: u64,
    /// A set of weak references to all tasks.
    pub(super) all_tasks: u64,
}

/// A search of `sys.modules` that goes on where it has stopped, as the program imports more.
#[derive(Clone, Copy, Default)]
pub(super) struct ModuleSearch {
    /// The address of the entries that have been searched. It changes when the dict grows.
    entries: u64,
    searched: u64,
    found: Option<AsyncioModule>,
}

impl ModuleSearch {
    pub(super) fn run(&mut self, python: &Cpython, heap: &mut Heap<'_>) -> Option<AsyncioModule> {
        if self.found.is_some() {
            return self.found;
        }
        let layout = heap.layout;
        let interpreter = threads::main_interpreter(python, heap.memory)?;
        let modules = heap.memory.word(interpreter, layout.interpreter.modules)?;
        let entries = DictEntries::of_dict(layout, heap.memory, modules)?;
        let first = if entries.address == self.entries { self.searched } else { 0 };
        match entries.find(layout, heap.memory, first..MOST_MODULES, "_asyncio") {
            // A module is listed before it is filled in, so a later search may have to read it again.
            Some(entry) => self.found = AsyncioModule::read(heap, entry.value),
            // The last entry may have been half written.
            None => (self.entries, self.searched) = (entries.address, entries.count.saturating_sub(1)),
        }
        self.found
    }
}

impl AsyncioModule {
    fn read(heap: &mut Heap<'_>, module: u64) -> Option<Self> {
        let layout = heap.layout;
        if layout.minor >= 14 {
            return Some(Self::default());
        }
        let globals = heap.field(module, 0)?;
        let name = if layout.minor >= 12 { "_scheduled_tasks" } else { "_all_tasks" };
        let weak_set = item(layout, heap.memory, globals, name)?;
        Some(Self {
            current_tasks: item(layout, heap.memory, globals, "_current_tasks")?,
            all_tasks: attribute(layout, heap.memory, weak_set, "data")?,
        })
    }

    /// The first running task that `accept` gives a result for. Up to 3.13, those of all threads are offered.
    pub(super) fn find_running_task<T>(
        &self,
        heap: &mut Heap<'_>,
        state: u64,
        mut accept: impl FnMut(&mut Heap<'_>, PyTask) -> Option<T>,
    ) -> Option<T> {
        let layout = heap.layout;
        if layout.minor >= 14 {
            let address = heap.word(state, layout.event_loop.running_task)?;
            let task = PyTask::read(heap, address)?;
            return accept(heap, task);
        }
        let entries = DictEntries::of_dict(layout, heap.memory, self.current_tasks)?;
        (0..entries.count.min(MOST_RUNNING_TASKS)).find_map(|index| {
            let address = entries.get(heap.memory, index)?.value;
            let task = PyTask::read(heap, address)?;
            accept(heap, task)
        })
    }
}

/// The address of the loop that the thread with this state is running.
pub(super) fn running_loop(heap: &mut Heap<'_>, state: u64) -> Option<u64> {
    let layout = heap.layout;
    let mut event_loop = if layout.minor >= 13 {
        heap.word(state, layout.event_loop.running_loop)?
    } else {
        let dict = heap.word(state, layout.event_loop.dict).filter(|&dict| dict != 0)?;
        item(layout, heap.memory, dict, "__asyncio_running_event_loop__")?
    };
    if heap.kind_of(event_loop)? == ObjectKind::LoopHolder {
        event_loop = heap.field(event_loop, 0)?;
    }
    (heap.kind_of(event_loop)? != ObjectKind::None).then_some(event_loop)
}
