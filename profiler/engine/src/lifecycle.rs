//! The one rule for which records begin and end a process.
//!
//! Several parts keep state by pid, because each of them sees a record at another time:
//!
//! | Part | When it sees a record |
//! | --- | --- |
//! | `EarlyOpener` | As the record leaves the kernel's ring, on the thread that drains the rings |
//! | `LiveFiles` and `Lookahead` | As the record enters the engine's queue, in no order |
//! | `Processes` | When the record is due, in order of time. Only this part also follows threads. |
//! | `Survey` | In the first pass over a finished recording, before there is an engine |

use jitperf_perf_data::{Event, Task};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessEvent {
    /// A new process has this pid.
    Fork { pid: u32 },
    /// The process has replaced its address space.
    Exec { pid: u32 },
    /// The first thread of the process has ended. Other threads may run on, so this can be earlier than the end of the
    /// process, but never later.
    Exit { pid: u32 },
}

impl ProcessEvent {
    pub(crate) fn of(event: &Event<'_>) -> Option<Self> {
        match *event {
            Event::Fork { child, parent, inherits: true } if child.pid != parent.pid => {
                Some(Self::Fork { pid: child.pid })
            }
            Event::Comm { pid, is_exec: true, .. } => Some(Self::Exec { pid }),
            Event::Exit(Task { pid, tid }) if pid == tid => Some(Self::Exit { pid }),
            _ => None,
        }
    }
}

/// The pid that has a new address space from this event on.
pub(crate) fn address_space_begun_by(event: &Event<'_>) -> Option<u32> {
    match ProcessEvent::of(event)? {
        ProcessEvent::Fork { pid } | ProcessEvent::Exec { pid } => Some(pid),
        ProcessEvent::Exit { .. } => None,
    }
}

/// The pid whose address space ends with this event.
pub(crate) fn address_space_ended_by(event: &Event<'_>) -> Option<u32> {
    match ProcessEvent::of(event)? {
        ProcessEvent::Exec { pid } | ProcessEvent::Exit { pid } => Some(pid),
        ProcessEvent::Fork { .. } => None,
    }
}
