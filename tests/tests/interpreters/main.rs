//! Interpreted frames: those that a VM declares, and those of Lua, PHP and Ruby.

mod declared;
mod deployed;
mod outside;
mod truth;

use std::ffi::OsStr;
use std::path::PathBuf;

use jitperf_stacks::{Detail, Frame, FrameKind};
use jitperf_tests::{RecordedSample, Run, Scratch, has_warning, project, tool};

fn program(name: &str) -> PathBuf {
    project(&format!("tests/programs/interpreters/{name}"))
}

/// An interpreter from conda-forge, such as `ruby-3.4`. Debian's are on the path, and are stripped.
fn installed(directory: &str) -> PathBuf {
    let name = directory.split('-').next().unwrap();
    tool(&format!("{directory}/bin/{name}"))
}

/// A frame of the program's language.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Call {
    name: String,
    /// It is 0 if the frame has none.
    line: u32,
    is_interpreted: bool,
    /// Whether it is the outermost of a stack that is marked as truncated.
    lacks_callers: bool,
}

impl Call {
    fn of(frame: &Frame) -> Self {
        let tagged = frame.function.split(" @ ").next().unwrap();
        let name = ["lua::", "php::", "rb::", "toy::"].iter().find_map(|tag| tagged.strip_prefix(tag));
        Self {
            name: name.unwrap_or(tagged).to_owned(),
            line: frame.source.as_ref().map_or(0, |&(_, line)| line),
            is_interpreted: frame.is_interpreted,
            lacks_callers: false,
        }
    }
}

struct Recorded {
    summary: String,
    samples: Vec<RecordedSample>,
}

impl Recorded {
    /// Records a command, and requires that it prints what it prints alone.
    #[track_caller]
    fn of(scratch: &Scratch, options: &[&str], command: &[impl AsRef<OsStr>]) -> Self {
        let alone = scratch.command(&command[0]).args(&command[1..]).succeed();
        let output = scratch.jitperf(&["record"]).args(options).arg("--").args(command).finish();
        let summary = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{summary}");
        assert_eq!(String::from_utf8(output.stdout).unwrap(), alone);
        Self::read(scratch, summary)
    }

    fn read(scratch: &Scratch, summary: String) -> Self {
        Self { summary, samples: RecordedSample::read_all(&scratch.path("perf.data"), Detail::Lines) }
    }

    /// For each sample that has any, the frames of the program's language, outermost first.
    fn calls(&self) -> Vec<Vec<Call>> {
        let of_sample = |sample: &RecordedSample| {
            let frames = sample.frames.iter().filter(|frame| frame.kind == FrameKind::Jit);
            let mut calls = Vec::from_iter(frames.map(Call::of));
            if let Some(outermost) = calls.first_mut() {
                outermost.lacks_callers = sample.is_truncated;
            }
            calls
        };
        self.samples.iter().map(of_sample).filter(|calls| !calls.is_empty()).collect()
    }

    /// The number of samples that have frames with these names, outermost first. Other frames may lie between them.
    fn count(&self, names: &[&str]) -> usize {
        let has_all = |sample: &&RecordedSample| {
            let mut frames = sample.frames.iter().map(Call::of);
            names.iter().all(|name| frames.any(|call| call.name == *name))
        };
        self.samples.iter().filter(has_all).count()
    }

    /// Requires that so many percent of the samples have these frames.
    #[track_caller]
    fn require(&self, percent: usize, names: &[&str]) {
        let (count, all) = (self.count(names), self.samples.len());
        assert!(
            count > 0 && 100 * count >= percent * all,
            "{count} of {all} have {names:?}\n{}",
            self.summary
        );
    }

    /// A stripped interpreter has nameless samples while it starts, so that warning is allowed. So is one for a
    /// few dozen samples without frames, which on a busy machine are over 1% of a short run.
    #[track_caller]
    fn require_no_warning(&self) {
        let is_allowed = |line: &str| {
            let count = line.split(['(', ')']).nth(1).and_then(|count| count.parse::<u32>().ok());
            let are_few = count.is_some_and(|count| count <= 50);
            line.ends_with("that have no symbol") || (line.ends_with("read at that moment") && are_few)
        };
        let mut lines = self.summary.lines().filter(|line| !is_allowed(line));
        assert!(!lines.any(has_warning), "{}", self.summary);
    }
}
