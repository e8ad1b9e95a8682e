//! What a reader of a runtime's tasks finds. A task is a chain of coroutines that an event loop resumes.

use crate::WalkEntry;

/// A reader lists no more tasks of one process.
pub const MOST_LISTED_TASKS: usize = 1 << 18;

/// The result of reading a task.
pub enum TaskReading {
    /// The task waits in the loop with this address. The entries are its frames and its ancestors', innermost first.
    Suspended { event_loop: u64, entries: Vec<WalkEntry> },
    /// The task is running, or has ended.
    NotWaiting,
    /// No two readings have agreed, or the frames have failed a check.
    Failed,
}

/// A task by itself, under its full name.
pub struct TaskOutline {
    pub address: u64,
    pub event_loop: u64,
    pub name: String,
    /// The address of the task that awaits it.
    pub awaiter: Option<u64>,
    pub is_running: bool,
    /// Its own frames, innermost first. A running task has none. `None` if they could not be read.
    pub entries: Option<Vec<WalkEntry>>,
}
