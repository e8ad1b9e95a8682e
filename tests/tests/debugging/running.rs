//! `jitperf stacks -p`.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use jitperf_tests::{Background, Run, Scratch, process_status, require_programs_of, tool, wait_for};

use crate::{CALLERS, Shown, frames, program, require_order, require_run, workplace};

/// A program that waits for a line, and then prints it and ends.
struct Waiting {
    child: Child,
    output: BufReader<ChildStdout>,
    pid: String,
}

impl Waiting {
    fn start(command: &mut Command) -> Self {
        require_programs_of(command);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), pid: child.id().to_string(), child }
    }

    fn until_ready(mut self) -> Self {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n");
        self
    }

    /// Takes snapshots until each of the frames is in some thread that waits.
    fn shown_with(&self, scratch: &Scratch, expected: &[&str]) -> Shown {
        wait_for(|| {
            let shown = Shown::of(scratch, &["-p", &self.pid]);
            let waiting = shown.threads().iter().filter(|thread| thread["state"] == "waiting");
            let all: Vec<_> = waiting.flat_map(frames).collect();
            expected.iter().all(|start| all.iter().any(|frame| frame.starts_with(start))).then_some(shown)
        })
    }

    /// Requires that the program goes on as if nobody had looked.
    fn require_unharmed(mut self) {
        self.child.stdin.take().unwrap().write_all(b"x\n").unwrap();
        let mut rest = String::new();
        self.output.read_to_string(&mut rest).unwrap();
        assert_eq!((rest.as_str(), self.child.wait().unwrap().code()), ("x\n", Some(0)));
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn a_hung_vm_shows_every_thread_without_perf_or_privileges_and_goes_on_unharmed() {
    let scratch = workplace();
    scratch.compile("tests/programs/forbid_perf_events.c", &[]);
    let vm = Waiting::start(scratch.unprivileged("./crashing_vm").arg("hang"));
    let shown = wait_for(|| {
        let shown = vm.shown_with(&scratch, &["hang", "epoll_wait"]);
        shown.threads().iter().all(|thread| thread["state"] == "waiting").then_some(shown)
    });
    require_run(shown.thread_named("crashing_vm"), &CALLERS);
    require_order(shown.thread_named("poller"), &["epoll_wait", "poller crashing_vm.c:57"]);
    assert_eq!(shown.warnings(), "");

    let mut contained = scratch.unprivileged("./forbid_perf_events");
    let text = contained.arg(jitperf_tests::built("jitperf")).args(["stacks", "-p", &vm.pid]).succeed();
    let lines: Vec<_> = text.lines().collect();
    let first_idle = lines.iter().position(|line| line.ends_with("\"idle-1\", waiting")).expect(&text);
    assert!(lines[first_idle + 1].ends_with("\"idle-2\", waiting"), "{text}");
    assert!(text.contains("  jit          helper (inlined)  lib.toy:21\n"), "{text}");
    vm.require_unharmed();
}

#[test]
fn a_thread_that_runs_has_its_stack_and_a_stopped_process_stays_stopped() {
    let scratch = workplace();
    let vm = Background::start(scratch.command("./crashing_vm").arg("spin"));
    let pid = vm.pid().to_string();
    let spinning = || {
        let thread = Shown::of(&scratch, &["-p", &pid]).threads()[0].clone();
        frames(&thread).first()?.starts_with("spin").then_some(thread)
    };
    let thread = wait_for(spinning);
    require_run(&thread, &CALLERS);
    assert_eq!(thread["state"], "running");

    vm.signal("STOP");
    let is_stopped = || (process_status(vm.pid())?[0] == "T").then_some(());
    wait_for(is_stopped);
    let thread = spinning().unwrap();
    require_run(&thread, &CALLERS);
    assert_eq!(thread["state"], "stopped");
    wait_for(is_stopped);
}

#[test]
fn a_python_that_knows_nothing_of_us_has_its_frames() {
    for version in ["3.9", "3.13"] {
        let scratch = Scratch::new();
        let mut command = scratch.command(tool(&format!("python-{version}/bin/python3")));
        let python = Waiting::start(command.arg(program("stuck.py")).arg("wait")).until_ready();
        let shown = python.shown_with(&scratch, &["inner stuck.py:19"]);
        require_order(
            &shown.threads()[0],
            &["inner stuck.py:19", "outer stuck.py:23", "<module> stuck.py:37"],
        );
        require_order(shown.thread_named("a-rather-long-name-1"), &["acquire stuck.py:12"]);

        let recorded = scratch.jitperf(&["record", "-p", &python.pid, "--duration", "200ms"]).finish();
        let messages = String::from_utf8(recorded.stderr).unwrap();
        assert!(messages.contains(&format!("run `jitperf stacks -p {}`", python.pid)), "{messages}");
        python.require_unharmed();
    }
}

#[test]
fn a_jvm_that_knows_nothing_of_us_has_its_frames_and_keeps_no_dump() {
    let scratch = Scratch::new();
    scratch.command(tool("jdk-8/bin/javac")).args(["-d", "."]).arg(program("Stuck.java")).succeed();
    for jdk in ["jdk-8", "jdk-25"] {
        let mut command = scratch.command(tool(&format!("{jdk}/bin/java")));
        let java = Waiting::start(command.args(["-cp", ".", "Stuck"])).until_ready();
        let shown = java.shown_with(&scratch, &["Stuck.inner() Stuck.java:7", "Stuck.contend"]);
        let is_main =
            |thread: &&serde_json::Value| frames(thread).iter().any(|frame| frame.starts_with("Stuck.main"));
        let main = shown.threads().iter().find(is_main).unwrap();
        require_run(
            main,
            &[
                "Stuck.inner() Stuck.java:7",
                "Stuck.outer() Stuck.java:14",
                "Stuck.main(String[]) Stuck.java:18",
            ],
        );
        assert_eq!(scratch.command("find").args([".", "-name", "jit-*.dump"]).succeed(), "");
        java.require_unharmed();
    }
}

#[test]
fn a_process_that_is_not_there_is_an_error() {
    let output = Scratch::new().jitperf(&["stacks", "-p", "4194304"]).finish();
    assert_eq!(String::from_utf8(output.stderr).unwrap(), "error: there is no process 4194304\n");
}
