use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use jitperf_perf_data::Unit;

/// What to record, and how.
#[derive(Clone, Debug)]
pub struct RecordOptions {
    /// The program to start, and its arguments. With `attach`, it only sets how long to record.
    pub command: Vec<OsString>,
    /// Running processes to sample, with their descendants.
    pub attach: Vec<u32>,
    /// The recording.
    pub output: PathBuf,
    /// The flame graph. By default, the recording's name with `.svg` added.
    pub flamegraph: Option<PathBuf>,
    /// What triggers samples. By default, timers and perf's `cpu-clock` share the work.
    pub event: Option<SamplingEvent>,
    /// Samples in each second that a thread runs. By default 999, or 99 when attaching to an interpreter.
    pub frequency: Option<u32>,
    /// Samples the time that threads spend off the CPU too.
    pub wall: bool,
    /// The most bytes of stack to copy for a sample. By default a timer copies 1 MiB, and perf a little under 64 KiB,
    /// or half of that where too little memory may be locked.
    pub stack_size: Option<u32>,
    /// Stops after this long, and ends the program that was started.
    pub duration: Option<Duration>,
    /// Leaves out time in the kernel.
    pub user_only: bool,
    /// Changes the command's environment so that runtimes describe their code.
    pub setup: bool,
    /// Says what `setup` has changed.
    pub verbose: bool,
    /// Lets runtimes inline as they would without a profiler. Turning this off makes some of them slower.
    pub keep_inlining: bool,
    /// Where the conversion finds files, and how it shows its progress.
    pub conversion: jitperf_profile::ReadOptions,
    /// No recording is kept, and the sampling may go on for weeks. Dumps then drop dead code, and rings are small.
    pub is_live: bool,
}

impl Default for RecordOptions {
    fn default() -> Self {
        Self {
            command: Vec::new(),
            attach: Vec::new(),
            output: "perf.data".into(),
            flamegraph: None,
            event: None,
            frequency: None,
            wall: false,
            stack_size: None,
            duration: None,
            user_only: false,
            setup: true,
            verbose: false,
            keep_inlining: true,
            conversion: Default::default(),
            is_live: false,
        }
    }
}

/// What triggers samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SamplingEvent {
    /// The CPU's cycle counter.
    Cycles,
    /// perf's timer, which runs while the thread does.
    CpuClock,
    /// A POSIX timer on each thread's CPU clock, and no perf.
    Timer,
}

impl SamplingEvent {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Cycles => "cycles",
            Self::CpuClock => "cpu-clock",
            Self::Timer => "timer",
        }
    }

    pub(crate) fn unit(self) -> Unit {
        match self {
            Self::Cycles => Unit::Count,
            Self::CpuClock | Self::Timer => Unit::Nanoseconds,
        }
    }
}

impl FromStr for SamplingEvent {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> anyhow::Result<Self> {
        let event =
            [Self::Cycles, Self::CpuClock, Self::Timer].into_iter().find(|event| event.name() == name);
        event.ok_or_else(|| {
            anyhow::anyhow!(
                "choose timer, cpu-clock or cycles; for others, use perf record and jitperf inject"
            )
        })
    }
}
