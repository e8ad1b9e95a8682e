//! Why a program is slow: what its tasks await, what holds its event loop, and who holds the GIL.

mod gil;
mod service;
mod snapshots;
mod stalls;
mod tasks;

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use jitperf_stacks::{Detail, Frame, State};
use jitperf_tests::{Background, CALM, RecordedSample, Run, Scratch, project, tool, wait_for};

const VERSIONS: [&str; 8] = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"];

/// The programs here measure their own times, so they run one at a time.
fn alone() -> MutexGuard<'static, ()> {
    static CPUS: Mutex<()> = Mutex::new(());
    CPUS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn python(version: &str) -> PathBuf {
    tool(&format!("python-{version}/bin/python3"))
}

/// This one has FastAPI, uvicorn and uvloop.
fn python_with_packages() -> PathBuf {
    tool("fastapi/bin/python")
}

fn program(name: &str) -> PathBuf {
    project(&format!("tests/programs/waits/{name}"))
}

/// Starts a program, and waits for the file that it makes when it is ready.
fn start(scratch: &Scratch, interpreter: impl AsRef<OsStr>, name: &str, argument: &str) -> Background {
    let started = Background::start(scratch.command(interpreter).arg(program(name)).arg(argument));
    wait_for(|| fs::remove_file(scratch.path("ready")).ok());
    started
}

struct Recording {
    scratch: Scratch,
    /// What the program has printed.
    output: String,
    /// What the recorder has printed.
    summary: String,
}

impl Recording {
    #[track_caller]
    fn of(options: &[&str], interpreter: impl AsRef<OsStr>, name: &str, arguments: &[&str]) -> Self {
        let _alone = alone();
        let scratch = Scratch::new();
        let mut command = scratch.unprivileged_jitperf(&["record"]);
        command.args(options).arg("--").arg(interpreter).arg(program(name)).args(arguments).envs(CALM);
        let finished = command.finish();
        let summary = String::from_utf8(finished.stderr).unwrap();
        assert!(finished.status.success(), "{summary}");
        Self { scratch, output: String::from_utf8(finished.stdout).unwrap(), summary }
    }

    #[track_caller]
    fn report(&self, options: &[&str]) -> String {
        self.scratch.jitperf(&["report"]).args(options).succeed()
    }

    fn samples(&self, state: State) -> Vec<RecordedSample> {
        RecordedSample::read_in(&[state], &self.scratch.path("perf.data"), Detail::Lines)
    }
}

/// A Python function's name.
fn name(frame: &Frame) -> Option<&str> {
    frame.function.strip_prefix("py::")?.split(':').next()
}

fn seconds<'a>(samples: impl IntoIterator<Item = &'a RecordedSample>) -> f64 {
    samples.into_iter().map(|sample| sample.weight as f64 / 1e9).sum()
}

/// The seconds in each column of the first row of a table that has this text.
#[track_caller]
fn row_with(table: &str, text: &str) -> Vec<f64> {
    let row = table.lines().find(|row| row.contains(text)).unwrap_or_else(|| panic!("no {text} in\n{table}"));
    let cells = row.split("  ").map(str::trim).filter(|cell| !cell.is_empty());
    cells
        .map_while(|cell| if cell == "-" { Some(0.0) } else { cell.strip_suffix(" s")?.parse().ok() })
        .collect()
}
