//! Reads asyncio's tasks, with nothing patched or imported in the program.
//!
//! A task has a coroutine, which awaits another, down to a future. Those are its frames (`coroutines`). The callbacks
//! of a task lead to the task that awaits it (`awaiters`). A `TaskChain` has the frames of a task and of its ancestors.
//!
//! A walk of a thread adds the ancestors of the task that is running (`running`). The recorder lists all tasks from
//! outside, and reads the suspended ones (`outside`).

mod awaiters;
mod coroutines;
mod heap;
mod listing;
mod module;
mod outside;
mod running;
mod task;
mod task_chain;

pub use outside::{AsyncioLoop, AsyncioReader};
pub(crate) use running::{RunningTasks, WalkedThread};
