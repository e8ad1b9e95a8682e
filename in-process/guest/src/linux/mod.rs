mod environment;
mod errno;
mod fork;
mod interruptions;
mod mask;
mod print;
mod shared;

pub use environment::variable;
pub use errno::{SavedErrno, keeping_errno, retry};
pub use fork::{Process, is_vfork_child, process, thread_id, thread_id_of};
pub use interruptions::{BlockedSignals, NoCancel, undisturbed};
pub use mask::SignalSet;
pub use print::{print, warn};
pub use shared::Shared;
