//! Findings about a recording, a dump or a perf map.

use std::path::PathBuf;

use jitdump_format::{ErrorKind, Logging};
use jitperf_code::MAX_CODE_SIZE;
use jitperf_code::text::counted;
use jitperf_engine::{ClockProblem, Problem};
use jitperf_perf_data::Damage;

use crate::Finding;

/// A [`Finding`] without its place.
struct Words {
    is_fault: bool,
    cause: String,
    remedy: String,
}

impl Words {
    fn at(self, file: PathBuf, offset: Option<u64>) -> Finding {
        Finding { is_fault: self.is_fault, file, offset, cause: self.cause, remedy: self.remedy }
    }
}

fn fault(cause: impl Into<String>, remedy: impl Into<String>) -> Words {
    Words { is_fault: true, cause: cause.into(), remedy: remedy.into() }
}

fn quirk(cause: impl Into<String>, remedy: impl Into<String>) -> Words {
    Words { is_fault: false, cause: cause.into(), remedy: remedy.into() }
}

impl From<jitperf_code::Finding> for Finding {
    fn from(finding: jitperf_code::Finding) -> Self {
        about_log(finding.problem).at(finding.file, finding.offset)
    }
}

/// Gives a cause and a remedy to what the engine has found.
pub fn of_engine(finding: jitperf_engine::Finding) -> Finding {
    about_engine(finding.problem).at(finding.file, finding.offset)
}

fn about_log(problem: jitperf_code::Problem) -> Words {
    use jitperf_code::Problem::*;
    const LET_IT_END: &str = "convert after the program has exited normally, or log through jitperf's agent";
    const STOCK_PERF_REFUSES: &str = "none is needed for jitperf; `perf inject --jit` would refuse this dump";
    let limit = MAX_CODE_SIZE >> 20;
    match problem {
        Unreadable(error) if error.kind() == std::io::ErrorKind::FileTooLarge => {
            fault(format!("{error}; the rest is not read"), "have its writer start it anew")
        }
        Unreadable(error) => fault(error.to_string(), "make it a regular file that this user can read"),
        EmptyDump => fault("the dump is empty", LET_IT_END),
        NoHeader(kind) => fault(kind.to_string(), LET_IT_END),
        TooManyLoads(limit) => fault(format!("more than {limit} loads and moves"), "record a shorter run"),
        Damage(error) => fault(
            format!("{}; {} bytes were skipped, and every whole record was used", error.kind, error.skipped),
            if error.kind == ErrorKind::Truncated {
                "let the program exit normally, or log through jitperf's agent, whose dump survives a kill"
            } else {
                "a buffered writer does this when its process forks; log through jitperf's agent, or use `jitperf record`"
            },
        ),
        FurtherDamage(count) => fault(counted(count, "more damaged place"), "as above"),
        TooLarge(count) => fault(
            format!("{} over the limit of {limit} MiB of code, skipped", counted(count, "function")),
            "log each function by itself",
        ),
        UnknownRecords(count) => {
            quirk(format!("{} of unknown kinds, skipped", counted(count, "record")), "none is needed")
        }
        Version(version) => quirk(format!("the header gives version {version}, not 1"), STOCK_PERF_REFUSES),
        UnknownFlags(flags) => quirk(format!("the header has unknown flags: {flags:#x}"), STOCK_PERF_REFUSES),
        LinesTooHigh => quirk(
            "the addresses of source lines are 0x40 too high",
            "none is needed for jitperf; `perf inject --jit` would show wrong lines",
        ),
        MalformedLines(count) => fault(
            format!("{} not understood, skipped", counted(count, "line")),
            format!("write UTF-8 lines of `START SIZE NAME`, in hexadecimal, up to {limit} MiB"),
        ),
    }
}

fn about_engine(problem: Problem) -> Words {
    use Problem::*;
    match problem {
        Recording(damage) => about_recording(damage),
        MalformedSamples(count) => fault(
            format!("{} too short for their fields, left as found", counted(count, "sample")),
            "record again",
        ),
        Log(problem) => about_log(problem),
        Given(problem) => fault(about_log(problem).cause, "give --dump a jitdump or a perf-PID.map"),
        MissingDump { pid } => fault(
            format!("the dump of process {pid} is missing"),
            "if it has moved, name it with --dump, or its container's root with --symfs",
        ),
        UnmarkedDump { pid } => fault(
            format!(
                "the recording has no marker for this dump, which was matched to process {pid} by its name"
            ),
            "have its writer map the dump with PROT_READ | PROT_EXEC, and keep it mapped",
        ),
        ForeignDump { pid } => fault(
            format!("no recorded process has its pid, {pid}, or memory at its addresses"),
            "give --dump a dump from the recorded run",
        ),
        Clock(problem) => about_clock(&problem),
        StrayMoves(count) => fault(
            format!("{} of code that was never loaded, skipped", counted(count, "move")),
            "log the load first",
        ),
        WrongRules { functions, name, code_offset } => quirk(
            format!(
                "the unwind rules of {} contradict the code; the first is `{name}`, at code offset {code_offset}",
                counted(functions, "function")
            ),
            "correct the producer's unwind info; jitperf derives these rules from the code, but `perf inject --jit` does not",
        ),
        BlankCode(count) => quirk(
            format!(
                "{} whose code is all zeros, which rules out annotation and derived unwind rules",
                counted(count, "function")
            ),
            "log code after writing it",
        ),
        UnusableRules { functions, first } => quirk(
            format!(
                "{} whose unwind tables cannot be used, so that rules are derived from the code: {first}",
                counted(functions, "function")
            ),
            "lay the tables out as perf expects, or log through jitperf's agent",
        ),
        Gap(cause) => {
            let (what, remedy) = match cause {
                Logging::SizeCap => {
                    ("the dump reached its size cap", "raise JITPERF_MAX_SIZE, or log freed code")
                }
                Logging::WriteFailed => ("the dump could not grow", "make room, or set JITPERF_DIR"),
                _ => (
                    "the VM switched it off",
                    "keep logging on, or log all code again when it is switched on",
                ),
            };
            fault(
                format!(
                    "logging stopped because {what}; code that was logged earlier has no names after that"
                ),
                remedy,
            )
        }
        UnusableInlines { functions, name, error } => fault(
            format!(
                "{} shown without inlined frames; for the first, `{name}`, {error}",
                counted(functions, "function")
            ),
            "correct the producer's inline data",
        ),
        Buffered => fault(
            "its writer keeps records in a buffer for longer than samples can wait, so names may be missing or outdated",
            "have the writer flush each record, or start the program with `jitperf record`",
        ),
        StalePerfMap { pid } => fault(
            format!("it was last written before process {pid} began, so its names are not used"),
            "remove it: an earlier process with the same id has left it",
        ),
        RefusedLog(cause) => fault(
            format!("its names are not used: {cause}"),
            "if it is that process's file, name it with --dump",
        ),
        Privileged { pid } => fault(
            format!(
                "the kernel stopped sampling process {pid} when it ran this setuid or otherwise privileged program"
            ),
            "attach to it with `sudo jitperf record -p`, or run it in a way that gains no privilege",
        ),
    }
}

fn about_recording(damage: Damage) -> Words {
    let (cause, skipped) = match damage {
        Damage::Unfinished => {
            let cause = "the recording is unfinished or cut off; what is there was used";
            return fault(cause, "stop perf with Ctrl-C, not SIGKILL, and check for a full disk");
        }
        Damage::Record { skipped } => ("a record is cut off or has an impossible size", skipped),
        Damage::Compressed { skipped } => ("compressed data is damaged or cut off", skipped),
    };
    fault(
        format!("{cause}; the {skipped} bytes from here on were skipped"),
        "record again, and let perf finish",
    )
}

fn about_clock(problem: &ClockProblem) -> Words {
    let wrong_flag = |has, clock| {
        fault(
            format!(
                "the header {has} the flag for the hardware clock, but the times fit {clock}, and were read so"
            ),
            "set the flag if and only if the times come from the CPU's counter",
        )
    };
    let (cause, remedy) = match problem {
        ClockProblem::FlagMissing => return wrong_flag("lacks", "the hardware clock"),
        ClockProblem::FlagWrong => return wrong_flag("has", "CLOCK_MONOTONIC"),
        ClockProblem::Untimed => ("the recording has no clock", "record with `-T -k 1`"),
        ClockProblem::Unconvertible => (
            "its times are flagged as the hardware clock's, which this recording cannot convert",
            "unset JITDUMP_USE_ARCH_TIMESTAMP, and record with `-k 1`",
        ),
        ClockProblem::RecordingNotMonotonic => {
            ("the recording's clock is not CLOCK_MONOTONIC", "record with `perf record -k 1`")
        }
        ClockProblem::DumpNotMonotonic => (
            "its times are not on the recording's clock, CLOCK_MONOTONIC",
            "check that it is this run's dump, and that its writer uses that clock",
        ),
    };
    fault(format!("{cause}; names may be wrong where an address was reused"), remedy)
}
