mod environment;
mod errno;
mod fork;
mod interruptions;
mod print;
mod shared;

pub use environment::variable;
pub use errno::{SavedErrno, keeping_errno, retry};
pub use fork::{Process, is_vfork_child, process, thread_id};
pub use interruptions::{BlockedSignals, NoCancel, undisturbed};
pub use print::{print, warn};
pub use shared::Shared;
