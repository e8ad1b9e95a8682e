//! Processes that run while a test does something else.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use crate::Run;

/// Asks until there is an answer, for a minute at most.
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
    let ticks = || process_status(pid).expect("the process is alive")[11].parse::<u64>().unwrap();
    let goal = ticks() + 10;
    wait_for(|| (ticks() >= goal).then_some(()));
}

/// A command in a process group of its own, which is killed if the test fails.
pub struct Background(Option<Child>);

impl Background {
    /// Starts it, and keeps its standard error.
    pub fn start(command: &mut Command) -> Self {
        crate::tools::require_programs_of(command);
        Self(Some(command.process_group(0).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.0.as_ref().unwrap().id()
    }

    /// Waits for it to have a child.
    pub fn child(&self) -> u32 {
        let parent = self.pid().to_string();
        let pids = || {
            fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        };
        wait_for(|| pids().find(|&pid| process_status(pid).is_some_and(|fields| fields[1] == parent)))
    }

    /// Sends a signal, such as `INT`.
    pub fn signal(&self, name: &str, whole_group: bool) {
        let target = format!("{}{}", if whole_group { "-" } else { "" }, self.pid());
        Command::new("bash").args(["-c", r#"kill -s "$0" -- "$1""#, name, &target]).finish();
    }

    /// Waits for its end.
    pub fn finish(mut self) -> Output {
        self.0.take().unwrap().wait_with_output().unwrap()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if self.0.is_some() {
            self.signal("KILL", true);
            let _ = self.0.take().map(|mut child| child.wait());
        }
    }
}
