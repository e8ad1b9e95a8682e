//! What a CPython's threads and tasks wait for: the GIL, and asyncio.

use jitperf_cpython::{AsyncioLoop, AsyncioReader, Cpython, Gil};
use jitperf_sampler::{AddressSpace, MemoryReader, SampledThread, SendMessage, TaskOutline, TaskReading};

use crate::{BlockedThread, EventLoop, EventLoops, LockReader, LockWait, LoopActivity, TaskReader};

pub(super) struct GilReader {
    pub(super) python: Cpython,
    pub(super) space: AddressSpace,
    pub(super) memory: MemoryReader,
}

impl LockReader for GilReader {
    fn wait_of(&mut self, thread: &BlockedThread) -> Option<LockWait> {
        let gil = Gil::with_futex(&self.python, &self.space, thread.futex?)?;
        self.memory.reset(self.space.clone());
        Some(LockWait { name: "GIL".to_owned(), holder: gil.holder(&self.python, &mut self.memory) })
    }
}

impl EventLoops for AsyncioReader {
    fn find(&mut self, threads: &dyn Fn() -> Vec<SampledThread>) -> Vec<EventLoop> {
        let loops = self.loops();
        let threads = if loops.is_empty() { Vec::new() } else { threads() };
        let with_thread = |found: AsyncioLoop| {
            let thread = threads.iter().find(|thread| thread.is_known_as(found.thread))?;
            Some(EventLoop { tid: thread.tid, address: found.address, counters: found.state })
        };
        loops.into_iter().filter_map(with_thread).collect()
    }

    fn turn(&mut self, event_loop: &EventLoop) -> Option<u64> {
        self.callback_number(event_loop.counters)
    }

    fn turn_if_locked_out(&mut self, event_loop: &EventLoop) -> Option<u64> {
        self.callback_number_without_gil(event_loop.counters)
    }

    /// A whole loop may run inside a `Context`, as it does in any new thread from 3.14 on. Outside a task, its wait for
    /// events then looks like a callback.
    fn activity(&mut self, event_loop: &EventLoop) -> LoopActivity {
        let state = event_loop.counters;
        match self.loop_of(state) {
            None => LoopActivity::Ended,
            Some(address) if self.is_in_task(state, address) => LoopActivity::Held,
            Some(_) => LoopActivity::Unsure,
        }
    }

    fn needs_walker(&self) -> bool {
        true
    }

    fn tasks(&mut self) -> Option<&mut dyn TaskReader> {
        Some(self)
    }
}

impl TaskReader for AsyncioReader {
    fn list(&mut self) -> Option<Vec<u64>> {
        self.list_tasks()
    }

    fn read(&mut self, handle: u64, send: &mut SendMessage<'_>) -> TaskReading {
        self.read_task(handle, send)
    }

    fn outline(&mut self, handle: u64, send: &mut SendMessage<'_>) -> Option<TaskOutline> {
        self.outline_task(handle, send)
    }
}
