//! A directory for each test, and the commands that run there.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;

use crate::{Background, ShownSample, built, let_run, project, wait_for};

/// The options of `record` for its default sources of samples, and for timers alone.
pub const SOURCES: [&[&str]; 2] = [&[], &["-e", "timer"]];

/// A test's own directory, which is the working directory, `HOME` and `JITPERF_DIR` of its commands.
pub struct Scratch(TempDir);

impl Scratch {
    /// Makes the directory. It is removed afterwards unless `JITPERF_KEEP` is set.
    #[allow(clippy::new_without_default, reason = "it touches the disk")]
    pub fn new() -> Self {
        let keep = std::env::var_os("JITPERF_KEEP").is_some();
        let directory = tempfile::Builder::new().prefix("jitperf-test-").disable_cleanup(keep).tempdir();
        Self(directory.expect("a temporary directory"))
    }

    /// The directory.
    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// A path in the directory.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root().join(name)
    }

    /// A command that runs here, where perf's build-id cache has no other test's files.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.root()).stdin(Stdio::null());
        command.env("HOME", self.root()).env("JITPERF_DIR", self.root()).env("DEBUGINFOD_URLS", "");
        // An ordinary user's `jitperf record` would unpack its library into each test's directory.
        command.env("XDG_CACHE_HOME", built("..").join("test-cache"));
        command
    }

    /// The `jitperf` command.
    pub fn jitperf(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(built("jitperf"));
        command.args(arguments);
        command
    }

    /// The `jitperf` command with no capabilities, even if the tests run as root.
    pub fn unprivileged_jitperf(&self, arguments: &[&str]) -> Command {
        let mut command = self.unprivileged(built("jitperf"));
        command.args(arguments);
        command
    }

    /// Any command with no capabilities.
    pub fn unprivileged(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.command("setpriv");
        if crate::tools::is_root() {
            command.args(["--bounding-set=-all", "--inh-caps=-all"]);
        }
        command.arg(program);
        command
    }

    /// The samples of a recording, as `jitperf report` shows them.
    #[track_caller]
    pub fn stacks(&self, recording: &str) -> Vec<ShownSample> {
        ShownSample::from_folded(&self.jitperf(&["report", "--format", "folded", "-i", recording]).succeed())
    }

    /// Records a process for as long as it takes to use a second of CPU time, and returns the summary.
    pub fn attach(&self, pid: u32, options: &[&str]) -> String {
        let _ = std::fs::remove_file(self.path("perf.data"));
        let recorder = Background::start(self.jitperf(&["record", "-p", &pid.to_string()]).args(options));
        wait_for(|| self.path("perf.data").exists().then_some(()));
        (0..10).for_each(|_| let_run(pid));
        recorder.signal("INT");
        String::from_utf8(recorder.finish().stderr).expect("a summary is text")
    }

    /// Converts `perf.data` to `out.data`, and returns what that printed.
    #[track_caller]
    pub fn inject(&self, options: &[&str]) -> String {
        let output = self.jitperf(&["inject", "-i", "perf.data", "-o", "out.data"]).args(options).finish();
        let printed = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(output.status.success() && output.stdout.is_empty(), "inject: {}\n{printed}", output.status);
        printed
    }

    /// Compiles a C file of the project into this directory.
    pub fn compile(&self, source: &str, flags: &[&str]) -> PathBuf {
        let source = project(source);
        let program = self.path(source.file_stem().expect("a file name"));
        self.command("gcc")
            .args(["-O1", "-g", "-Wall", "-o"])
            .args([&program, &source])
            .args(flags)
            .succeed();
        program
    }
}

/// Runs a command to its end.
pub trait Run {
    /// The command's output, whatever its status. A program that cannot start fails the test.
    fn finish(&mut self) -> Output;

    /// The command's standard output. Any status but 0 fails the test.
    fn succeed(&mut self) -> String;
}

impl Run for Command {
    #[track_caller]
    fn finish(&mut self) -> Output {
        crate::tools::require_programs_of(self);
        match self.output() {
            Ok(output) => output,
            Err(error) => panic!("{self:?} did not start ({error}): run scripts/install-tools"),
        }
    }

    #[track_caller]
    fn succeed(&mut self) -> String {
        let output = self.finish();
        let stdout = String::from_utf8_lossy(&output.stdout);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{self:?}: {}\n{stdout:.2000}\n{stderr:.4000}", output.status);
        stdout.into_owned()
    }
}
