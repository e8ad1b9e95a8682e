//! `jitperf record` sees all CPU time with the default sources, as root, as another user, and without perf.

mod cpu_time;
mod guest;
mod gvisor;
mod tracer;
mod without_perf;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::RwLock;

use jitperf_tests::{Run, Scratch, ShownSample, built, needs_root, project};

/// Timers miss more of a program's time when other programs compete for its CPUs.
static CPUS: RwLock<()> = RwLock::new(());

/// Who records. Each gets other sources by default.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Recorder {
    Root,
    User,
    /// A user under a filter that refuses `perf_event_open`.
    Contained,
}

use Recorder::{Contained, Root, User};

/// A scratch directory with `loads` in it, which is linked dynamically, and its twin `static`.
fn workplace() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("tests/programs/forbid_perf_events.c", &[]);
    let linked_statically = scratch.compile("tests/programs/cpu_time/loads.c", &["-static", "-pthread"]);
    std::fs::rename(linked_statically, scratch.path("static")).unwrap();
    scratch.compile("tests/programs/cpu_time/loads.c", &["-pthread"]);
    scratch
}

fn program(name: &str) -> PathBuf {
    project(&format!("tests/programs/cpu_time/{name}"))
}

impl Recorder {
    fn jitperf(self, scratch: &Scratch) -> Command {
        match self {
            Root => {
                needs_root();
                scratch.jitperf(&[])
            }
            User => scratch.unprivileged_jitperf(&[]),
            Contained => {
                let mut command = scratch.unprivileged("./forbid_perf_events");
                command.arg(built("jitperf"));
                command
            }
        }
    }

    /// `arguments` are the options and the command.
    #[track_caller]
    fn record(self, scratch: &Scratch, arguments: &[impl AsRef<OsStr>]) -> Recorded {
        let _shared = CPUS.read();
        self.run(scratch, arguments)
    }

    /// As [`Self::record`], while no other test records.
    #[track_caller]
    fn record_alone(self, scratch: &Scratch, arguments: &[impl AsRef<OsStr>]) -> Recorded {
        let _exclusive = CPUS.write();
        self.run(scratch, arguments)
    }

    #[track_caller]
    fn run(self, scratch: &Scratch, arguments: &[impl AsRef<OsStr>]) -> Recorded {
        let output = self.jitperf(scratch).arg("record").args(arguments).finish();
        let summary = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{self:?}: {summary}");
        Recorded {
            output: String::from_utf8(output.stdout).unwrap(),
            summary: format!("{self:?}: {summary}"),
            profile: Profile::of(scratch, "perf.data"),
        }
    }
}

struct Recorded {
    /// What the program has printed.
    output: String,
    summary: String,
    profile: Profile,
}

/// The stacks of a recording or of a folder of periods, each with its weight.
struct Profile(Vec<(ShownSample, f64)>);

impl Profile {
    #[track_caller]
    fn of(scratch: &Scratch, input: &str) -> Self {
        Self::from_folded(&scratch.jitperf(&["report", "--format", "folded", "-i", input]).succeed())
    }

    fn from_folded(folded: &str) -> Self {
        let mut stacks = Vec::new();
        for line in folded.lines() {
            let (stack, weight) = line.rsplit_once(' ').unwrap();
            let frames = stack.rsplit(';').map(str::to_owned).collect();
            stacks.push((ShownSample { frames, ..ShownSample::default() }, weight.parse().unwrap()));
        }
        Self(stacks)
    }

    /// The weight of the stacks that have a frame with each of these words.
    fn weight(&self, words: &[&str]) -> f64 {
        let has_all = |stack: &ShownSample| {
            words.iter().all(|word| stack.frames.iter().any(|frame| frame.contains(word)))
        };
        self.0.iter().filter(|(stack, _)| has_all(stack)).map(|(_, weight)| weight).sum()
    }

    /// The same in percent of all time.
    fn share(&self, words: &[&str]) -> f64 {
        100.0 * self.weight(words) / self.weight(&[])
    }
}

impl Recorded {
    #[track_caller]
    fn require_share(&self, words: &[&str], expected: f64, tolerance: f64) {
        let share = self.profile.share(words);
        assert!(
            (share - expected).abs() <= tolerance,
            "{words:?}: {share:.1}%, not {expected}%\n{}",
            self.summary
        );
    }

    /// Requires that 95% of the CPU time has samples, and that 99% of those have whole stacks.
    #[track_caller]
    fn require_complete(&self) {
        self.require_share(&["[unsampled]"], 0.0, 5.0);
        self.require_share(&["[truncated]"], 0.0, 1.0);
    }
}
