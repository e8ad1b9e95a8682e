//! Processes that run while a test does something else.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use crate::Run;

// Indices into what `process_status` gives.
const PARENT_PID: usize = 1;
const USER_TICKS: usize = 11;

/// Calls `found` until it gives a value. After a minute the test fails.
#[track_caller]
pub fn wait_for<T>(mut found: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(60) {
        if let Some(value) = found() {
            return value;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    panic!("waited for a minute");
}

/// The fields of `/proc/PID/stat`, from the state on.
pub fn process_status(pid: u32) -> Option<Vec<String>> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    Some(stat.rsplit_once(") ")?.1.split(' ').map(str::to_owned).collect())
}

/// Waits until the process has run for a further tenth of a second, however busy the machine is.
pub fn let_run(pid: u32) {
    let ticks = || process_status(pid).expect("the process is alive")[USER_TICKS].parse::<u64>().unwrap();
    // A tick is a hundredth of a second.
    let goal = ticks() + 10;
    wait_for(|| (ticks() >= goal).then_some(()));
}

fn all_pids() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// A command in a process group of its own, which is killed if the test fails.
pub struct Background(Option<Child>);

impl Background {
    /// Starts the command, and keeps its standard error.
    pub fn start(command: &mut Command) -> Self {
        crate::tools::require_programs_of(command);
        Self(Some(command.process_group(0).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    /// The command's process id.
    pub fn pid(&self) -> u32 {
        self.0.as_ref().unwrap().id()
    }

    /// Waits until the command has a child, and returns the child's id.
    pub fn child(&self) -> u32 {
        let parent = self.pid().to_string();
        let is_child = |&pid: &u32| process_status(pid).is_some_and(|fields| fields[PARENT_PID] == parent);
        wait_for(|| all_pids().find(is_child))
    }

    /// Sends a signal, such as `INT`, to the command alone.
    pub fn signal(&self, name: &str) {
        kill(name, &self.pid().to_string());
    }

    /// Sends a signal to the command's whole process group, as a terminal does.
    pub fn signal_group(&self, name: &str) {
        kill(name, &format!("-{}", self.pid()));
    }

    /// Waits for the command to end.
    pub fn finish(mut self) -> Output {
        self.0.take().unwrap().wait_with_output().unwrap()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            kill("KILL", &format!("-{}", child.id()));
            let _ = child.wait();
        }
    }
}

fn kill(signal: &str, target: &str) {
    Command::new("bash").args(["-c", r#"kill -s "$0" -- "$1""#, signal, target]).finish();
}
