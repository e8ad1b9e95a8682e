//! What a snapshot holds. All its text is safe to print.

use indexmap::IndexMap;

/// The stacks of all threads of one process.
pub struct Snapshot {
    pub(crate) pid: u32,
    pub(crate) command: String,
    /// The thread that has crashed, if one has, is first.
    pub(crate) threads: Vec<Thread>,
    /// In each of these, every thread waits for a lock that the next one holds, and the last for the first's.
    pub(crate) deadlocks: Vec<Vec<u32>>,
    pub(crate) tasks: Vec<Task>,
    /// What is missing, each with its cause and its remedy.
    pub warnings: Vec<String>,
}

pub(crate) struct Thread {
    pub(crate) tid: u32,
    pub(crate) name: Option<String>,
    pub(crate) state: ThreadState,
    pub(crate) stack: ThreadStack,
    pub(crate) lock: Option<AwaitedLock>,
}

#[derive(Clone)]
pub(crate) struct AwaitedLock {
    /// Such as `GIL` or `monitor shop.Ledger`.
    pub(crate) name: String,
    /// The tid of the thread that holds it.
    pub(crate) holder: Option<u32>,
}

/// A task of an event loop.
pub(crate) struct Task {
    pub(crate) name: String,
    /// The thread that runs its loop, unless the loop stands still.
    pub(crate) tid: Option<u32>,
    /// The index of the task that awaits it. Following these always leads to a task that has none.
    pub(crate) awaiter: Option<usize>,
    pub(crate) state: TaskState,
    /// Its own frames, innermost first. Only a suspended task has any.
    pub(crate) frames: Vec<ThreadFrame>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum TaskState {
    Suspended,
    /// Its frames are on its thread's stack.
    Running,
    /// It is suspended in a circle of tasks that await each other.
    Deadlocked,
    /// It has changed during each reading.
    Unread,
}

impl TaskState {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Suspended => "suspended",
            Self::Running => "running",
            Self::Deadlocked => "deadlocked",
            Self::Unread => "unread",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ThreadState {
    Running,
    /// The thread is in a system call.
    Waiting,
    /// The thread waits where no signal can reach it, as for a disk.
    Uninterruptible,
    Stopped,
    /// The thread has got the signal that has ended the process.
    Crashed(FatalSignal),
    Ended,
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct FatalSignal {
    pub(crate) number: i32,
    /// The address whose use has caused the signal.
    pub(crate) address: Option<u64>,
}

#[derive(Default, PartialEq, Eq, Hash)]
pub(crate) struct ThreadStack {
    /// Innermost first.
    pub(crate) frames: Vec<ThreadFrame>,
    /// Whether the frames reach the start of the thread.
    pub(crate) is_whole: bool,
    /// Whether a caller was found by a search of the stack, for want of a rule.
    pub(crate) is_searched: bool,
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct ThreadFrame {
    pub(crate) function: String,
    pub(crate) kind: CodeKind,
    pub(crate) is_inlined: bool,
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
    /// The line at which the function starts, if its logged name tells that.
    pub(crate) first_line: Option<u32>,
    /// The path of the binary, for native code.
    pub(crate) module: Option<String>,
    /// For a caller, an address inside its call instruction. Interpreted code has none.
    pub(crate) address: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum CodeKind {
    Native,
    Jit,
    Interpreted,
    /// The frame runs no code, but stands for a task or a lock.
    Label,
    Unknown,
}

impl Snapshot {
    /// Each distinct stack with its threads, in the order of their first threads.
    pub(crate) fn groups(&self) -> IndexMap<&ThreadStack, Vec<&Thread>> {
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for thread in &self.threads {
            groups.entry(&thread.stack).or_default().push(thread);
        }
        groups
    }
}

impl ThreadFrame {
    pub(crate) fn label(text: String) -> Self {
        Self {
            function: text,
            kind: CodeKind::Label,
            is_inlined: false,
            file: None,
            line: None,
            first_line: None,
            module: None,
            address: None,
        }
    }
}

impl ThreadState {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Uninterruptible => "uninterruptible",
            Self::Stopped => "stopped",
            Self::Crashed(_) => "crashed",
            Self::Ended => "ended",
            Self::Unknown => "unknown",
        }
    }
}

impl FatalSignal {
    pub(crate) fn name(self) -> String {
        let name = match self.number {
            libc::SIGQUIT => "SIGQUIT",
            libc::SIGILL => "SIGILL",
            libc::SIGTRAP => "SIGTRAP",
            libc::SIGABRT => "SIGABRT",
            libc::SIGBUS => "SIGBUS",
            libc::SIGFPE => "SIGFPE",
            libc::SIGSEGV => "SIGSEGV",
            libc::SIGXCPU => "SIGXCPU",
            libc::SIGXFSZ => "SIGXFSZ",
            libc::SIGSYS => "SIGSYS",
            other => return format!("signal {other}"),
        };
        name.to_owned()
    }
}

impl CodeKind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Jit => "jit",
            Self::Interpreted => "interpreted",
            Self::Label => "label",
            Self::Unknown => "unknown",
        }
    }
}
