//! What a runtime tells of its event loops and of their tasks.

use jitperf_sampler::{SampledThread, SendMessage, TaskOutline, TaskReading};

use crate::LoadedRuntime;

/// The loops of the first of a process's runtimes that has any.
pub fn find_event_loops(all_loaded: &[LoadedRuntime], pid: u32) -> Option<Box<dyn EventLoops>> {
    all_loaded.iter().find_map(|loaded| loaded.runtime.event_loops(loaded, pid))
}

/// Reads the event loops of one process from outside. It stops no thread.
pub trait EventLoops: Send {
    /// The loops that are running now. `threads` lists the process's threads, which takes a while.
    fn find(&mut self, threads: &dyn Fn() -> Vec<SampledThread>) -> Vec<EventLoop>;

    /// A number that stays the same for as long as the loop is held. `None` while the loop waits for events.
    ///
    /// The recorder asks hundreds of times a second, so this should take only a few reads of memory.
    fn turn(&mut self, event_loop: &EventLoop) -> Option<u64>;

    /// As [`Self::turn`], between two turns. `None` unless another thread holds a lock without which the loop cannot go on.
    fn turn_if_locked_out(&mut self, _: &EventLoop) -> Option<u64> {
        None
    }

    /// What a loop is doing whose turn has lasted for a while.
    fn activity(&mut self, _: &EventLoop) -> LoopActivity {
        LoopActivity::Held
    }

    /// Whether the frames of a blocked thread have to be read by the runtime's walker, even if the process logs its code.
    fn needs_walker(&self) -> bool {
        false
    }

    /// `None` if the runtime has no tasks that can be read.
    fn tasks(&mut self) -> Option<&mut dyn TaskReader> {
        None
    }
}

/// A loop that a thread is running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct EventLoop {
    /// The thread.
    pub tid: u32,
    /// The address by which the loop's tasks know it.
    pub address: u64,
    /// The address of the structure that counts its turns.
    pub(crate) counters: u64,
}

/// Says whether a long turn is a stall.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LoopActivity {
    /// The loop runs the program's code.
    Held,
    /// The loop may be waiting for events. The thread's system call tells.
    Unsure,
    /// The thread no longer runs the loop.
    Ended,
}

/// Reads the tasks of one process from outside. `send` gets the descriptions that the entries refer to.
pub trait TaskReader {
    /// A handle for each task. `None` if the tasks cannot be listed at this moment.
    fn list(&mut self) -> Option<Vec<u64>>;

    /// The frames of a task, and of the tasks that await it.
    fn read(&mut self, handle: u64, send: &mut SendMessage<'_>) -> TaskReading;

    /// A task by itself. `None` if it has ended.
    fn outline(&mut self, handle: u64, send: &mut SendMessage<'_>) -> Option<TaskOutline>;
}
