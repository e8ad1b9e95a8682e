//! Node, Java, Python and native code as they are really deployed: renamed, stripped, embedded and behind loaders.

mod java;
mod native;
mod node;
mod node_attached;
mod python;

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;

use jitperf_stacks::Detail;
use jitperf_tests::{Background, CALM, RecordedSample, Run, Scratch, project, wait_for};

fn program(name: &str) -> PathBuf {
    project(&format!("tests/programs/deployed/{name}"))
}

fn write(scratch: &Scratch, name: &str, text: &str) {
    fs::write(scratch.path(name), text).unwrap();
}

/// Waits for the file that a program makes when it has started.
fn wait_until_ready(scratch: &Scratch) {
    wait_for(|| fs::remove_file(scratch.path("ready")).ok());
}

struct Recording {
    /// What the program and the recorder have printed.
    printed: String,
    samples: Vec<RecordedSample>,
}

impl Recording {
    #[track_caller]
    fn of(scratch: &Scratch, command: &[impl AsRef<OsStr>]) -> Self {
        let output = scratch.jitperf(&["record", "--user-only", "--"]).args(command).envs(CALM).finish();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success(), "{printed}");
        Self::read(scratch, printed)
    }

    fn attached(scratch: &Scratch, target: &Background) -> Self {
        Self::read(scratch, scratch.attach(target.pid(), &["--user-only", "-F", "999"]))
    }

    fn read(scratch: &Scratch, printed: String) -> Self {
        Self { printed, samples: RecordedSample::read_all(&scratch.path("perf.data"), Detail::Lines) }
    }

    /// Requires many samples in `leaf`, of which so many percent have these callers in this order, outermost first.
    #[track_caller]
    fn require_callers(&self, leaf: &str, percent: usize, callers: &[&str]) {
        let has_callers = |sample: &&&RecordedSample| {
            let mut frames = sample.frames.iter();
            callers.iter().all(|caller| frames.any(|frame| frame.function.contains(caller)))
        };
        let in_leaf = Vec::from_iter(self.samples.iter().filter(|sample| sample.has(leaf)));
        let right = in_leaf.iter().filter(has_callers).count();
        assert!(
            right >= 30 && 100 * right >= percent * in_leaf.len(),
            "{right} of {} samples in {leaf} have {callers:?}\n{}",
            in_leaf.len(),
            self.printed
        );
    }

    /// `FILE:LINE` of the innermost frame that is called `function`, in most samples. It is empty if that has no line.
    #[track_caller]
    fn hottest_line_of(&self, function: &str) -> String {
        let line_in = |sample: &RecordedSample| {
            let frame = sample.frames.iter().rfind(|frame| frame.function.contains(function))?;
            let shown = |(file, line): &(std::sync::Arc<str>, u32)| {
                format!("{}:{line}", file.rsplit('/').next().unwrap())
            };
            Some(frame.source.as_ref().map(shown).unwrap_or_default())
        };
        let mut lines = Vec::from_iter(self.samples.iter().filter_map(line_in));
        lines.sort();
        let hottest = lines.chunk_by(|a, b| a == b).max_by_key(|same| same.len()).unwrap_or_default();
        assert!(hottest.len() >= 20, "{} samples in {function}\n{}", hottest.len(), self.printed);
        hottest[0].clone()
    }
}
