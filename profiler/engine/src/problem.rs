//! What can be wrong with a recording and the files that it needs. The wording is elsewhere.

use jitperf_perf_data::Damage;

pub type Finding = jitperf_code::Finding<Problem>;

#[derive(Debug)]
pub enum Problem {
    Recording(Damage),
    /// This many samples are too short for their fields.
    MalformedSamples(u64),
    Log(jitperf_code::Problem),
    /// A file that the user named cannot be read.
    Given(jitperf_code::Problem),
    /// A process has announced a dump that cannot be found.
    MissingDump {
        pid: u32,
    },
    /// A dump has been found by its name alone, since its writer did not map it.
    UnmarkedDump {
        pid: u32,
    },
    /// A perf map was last written before the process of its name began.
    StalePerfMap {
        pid: u32,
    },
    /// A log that only its name ties to a process is not that process's to give, or cannot be opened.
    RefusedLog(std::io::Error),
    /// A dump that the user named fits no recorded process.
    ForeignDump {
        pid: u32,
    },
    Clock(ClockProblem),
    /// This many moves are of code that was never loaded.
    StrayMoves(u64),
    /// The producer's unwind rules contradict the code. The other fields are about the first such function.
    WrongRules {
        functions: u64,
        name: String,
        code_offset: u32,
    },
    /// This many functions are all zeros.
    BlankCode(u64),
    /// The unwind tables of this many functions cannot be read.
    UnusableRules {
        functions: u64,
        first: jitperf_cfi::Error,
    },
    /// Logging stopped, so what had been logged could no longer be trusted.
    Gap(jitdump_format::Logging),
    /// The other fields are about the first such function.
    UnusableInlines {
        functions: u64,
        name: String,
        error: jitdump_format::InlineError,
    },
    /// The writer held its records back for longer than samples could wait.
    Buffered,
    /// The kernel has stopped sampling a process, because it ran a privileged program.
    Privileged {
        pid: u32,
    },
}

#[derive(Debug)]
pub enum ClockProblem {
    /// The times are the hardware clock's, and the header does not say so.
    FlagMissing,
    /// The header says that the times are the hardware clock's, and they are not.
    FlagWrong,
    /// The recording has no times.
    Untimed,
    /// The times are the hardware clock's, and the recording does not say how to convert them.
    Unconvertible,
    RecordingNotMonotonic,
    DumpNotMonotonic,
}
