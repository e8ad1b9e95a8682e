//! A recording with its stacks unwound and named, as reports need it.

/// The samples of a recording. Equal frames and equal stacks are stored once, and referred to by index.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// The name of each sampled event, such as `cpu-clock`.
    pub events: Vec<String>,
    /// The threads that have samples.
    pub threads: Vec<Thread>,
    /// Each distinct place in the code.
    pub frames: Vec<Frame>,
    /// Each distinct stack, as indices into `frames`, leaf first. None is empty.
    pub stacks: Vec<Vec<u32>>,
    /// The samples, in the order of the recording, which is nearly that of their times.
    pub samples: Vec<Sample>,
}

/// One sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    /// Nanoseconds on the recording's clock, or 0 if it has none.
    pub time: u64,
    /// How many events the sample stands for. For the clock events, nanoseconds.
    pub period: u64,
    /// An index into [`Profile::events`].
    pub event: u32,
    /// An index into [`Profile::threads`].
    pub thread: u32,
    /// An index into [`Profile::stacks`].
    pub stack: u32,
}

/// A thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thread {
    /// Its process.
    pub pid: u32,
    /// Its id.
    pub tid: u32,
    /// Its last name.
    pub name: String,
    /// The last name of its process.
    pub process_name: String,
}

/// A function, and a line in it. The strings come from the profiled program and may hold anything.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The function's demangled name. Without one, `[MODULE]` or `[unknown]`.
    pub function: String,
    /// The path of the binary. Empty for JIT code.
    pub module: String,
    /// The source file and line, where they are known.
    pub source: Option<(String, u32)>,
    /// Where the code came from.
    pub kind: FrameKind,
}

/// Where a frame's code came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FrameKind {
    /// A JIT.
    Jit,
    /// An executable or a library.
    Native,
    /// The kernel.
    Kernel,
    /// Memory that nothing describes.
    Unknown,
}
