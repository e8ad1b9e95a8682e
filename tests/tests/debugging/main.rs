//! `jitperf stacks`, `jitperf gdb` and `jitperf lldb` show the stacks of crashed and of hung processes.

mod cores;
mod debuggers;
mod go;
mod kept_dumps;
mod running;

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use jitperf_tests::{Run, Scratch, built, project};
use serde_json::Value;

/// The frames of `crashing_vm` from its JIT code outwards, when that code has called a native function.
const CALLERS: [&str; 5] = [
    "leaf main.toy:32",
    "helper lib.toy:21",
    "outer main.toy:12",
    "run crashing_vm.c:79",
    "main crashing_vm.c:128",
];

fn program(name: &str) -> PathBuf {
    project(&format!("tests/programs/debugging/{name}"))
}

/// A scratch directory with `crashing_vm` in it, which is linked with the agent.
fn workplace() -> Scratch {
    let scratch = Scratch::new();
    let include = format!("-I{}", project("capi/include").display());
    let library = built("libjitperf.so");
    let flags = ["-O0", "-pthread", &include, "-Wl,--no-as-needed", library.to_str().unwrap()];
    let search_path = format!("-Wl,-rpath,{}", library.parent().unwrap().display());
    scratch.compile("tests/programs/debugging/crashing_vm.c", &[&flags[..], &[&search_path]].concat());
    scratch
}

/// Who saves a core.
#[derive(Clone, Copy, Debug)]
enum Dumper {
    Kernel,
    Gdb,
}

impl Dumper {
    /// The kernel's cores are out of reach on a machine that hands them to a service.
    fn all() -> Vec<Self> {
        let pattern = fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap();
        let is_allowed = Command::new("sh").args(["-c", "ulimit -c unlimited"]).finish().status.success();
        let is_in_reach = is_allowed && pattern.starts_with("core") && !pattern.contains('/');
        if is_in_reach { vec![Self::Kernel, Self::Gdb] } else { vec![Self::Gdb] }
    }

    /// The words to put before a command that is to crash.
    fn prefix(self) -> Vec<&'static str> {
        match self {
            Self::Kernel => vec!["sh", "-c", r#"ulimit -c unlimited; "$@"; mv core* saved"#, "sh"],
            Self::Gdb => {
                vec![
                    "gdb",
                    "-nx",
                    "-batch",
                    "-ex",
                    "handle SIGSEGV pass",
                    "-ex",
                    "run",
                    "-ex",
                    "gcore saved",
                    "--args",
                ]
            }
        }
    }

    /// Runs a command that crashes, and leaves its core in the file `saved`.
    fn crash(self, scratch: &Scratch, command: &[impl AsRef<OsStr>]) {
        let prefix = self.prefix();
        scratch.command(prefix[0]).args(&prefix[1..]).args(command).succeed();
    }
}

/// The output of `jitperf stacks --json`.
struct Shown(Value);

impl Shown {
    #[track_caller]
    fn of(scratch: &Scratch, arguments: &[&str]) -> Self {
        Self(serde_json::from_str(&scratch.jitperf(&["stacks", "--json"]).args(arguments).succeed()).unwrap())
    }

    fn threads(&self) -> &[Value] {
        self.0["threads"].as_array().unwrap()
    }

    #[track_caller]
    fn thread_named(&self, name: &str) -> &Value {
        self.threads()
            .iter()
            .find(|thread| thread["name"] == name)
            .unwrap_or_else(|| panic!("{name}: {}", self.0))
    }

    fn warnings(&self) -> String {
        Vec::from_iter(self.0["warnings"].as_array().unwrap().iter().map(|text| text.as_str().unwrap()))
            .join("\n")
    }
}

/// Each frame as `FUNCTION FILE:LINE`, innermost first.
fn frames(thread: &Value) -> Vec<String> {
    let describe = |frame: &Value| {
        let file = frame["file"].as_str().unwrap_or_default().rsplit('/').next().unwrap();
        format!("{} {file}:{}", frame["function"].as_str().unwrap(), frame["line"])
    };
    thread["frames"].as_array().unwrap().iter().map(describe).collect()
}

/// Requires a whole stack that has these frames one after the other.
#[track_caller]
fn require_run(thread: &Value, expected: &[&str]) {
    let frames = frames(thread);
    assert!(frames.windows(expected.len()).any(|run| run == expected), "{expected:?} in {frames:#?}");
    assert_eq!(thread["whole"], true, "{frames:#?}");
}

/// Requires a whole stack that has frames which start with these texts, in this order.
#[track_caller]
fn require_order(thread: &Value, expected: &[&str]) {
    let frames = frames(thread);
    let mut rest = frames.iter();
    assert!(
        expected.iter().all(|start| rest.any(|frame| frame.starts_with(start))),
        "{expected:?} in {frames:#?}"
    );
    assert_eq!(thread["whole"], true, "{frames:#?}");
}

/// The one dump that a program has left below the scratch directory.
fn dump_in(scratch: &Scratch) -> PathBuf {
    let found = scratch.command("find").args([".", "-name", "jit-*.dump"]).succeed();
    assert_eq!(found.lines().count(), 1, "{found}");
    scratch.path(found.trim())
}
