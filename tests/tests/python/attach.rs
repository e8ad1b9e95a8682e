use std::fs;

use jitperf_tests::{Background, Scratch, let_run, process_status, wait_for};

use crate::{check_calls, program, python};

fn start(scratch: &Scratch, version: &str) -> Background {
    let target =
        Background::start(scratch.command(python(version)).arg(program("calls.py")).args(["60", "3", "1"]));
    let_run(target.pid());
    target
}

fn is_traced(pid: u32) -> bool {
    !fs::read_to_string(format!("/proc/{pid}/status")).unwrap().contains("TracerPid:\t0\n")
}

fn attach(scratch: &Scratch, target: &Background, options: &[&str]) -> Background {
    let recorder = Background::start(
        scratch.jitperf(&["record", "--user-only", "-p", &target.pid().to_string()]).args(options),
    );
    wait_for(|| is_traced(target.pid()).then_some(()));
    recorder
}

#[test]
fn a_python_that_runs_already_gives_the_same_stacks() {
    for version in ["3.9", "3.12", "3.14t"] {
        let scratch = Scratch::new();
        let target = start(&scratch, version);
        let recorder = attach(&scratch, &target, &["-F", "999"]);
        (0..3).for_each(|_| let_run(target.pid()));
        recorder.signal("INT");
        recorder.finish();
        check_calls(&scratch, 3, version);
        assert!(!is_traced(target.pid()));
    }
}

#[test]
fn it_can_be_stopped_and_ended_meanwhile_and_the_rate_is_lower() {
    let scratch = Scratch::new();
    let target = start(&scratch, "3.13");
    let recorder = attach(&scratch, &target, &[]);
    target.signal("STOP");
    wait_for(|| ["t", "T"].contains(&&*process_status(target.pid())?[0]).then_some(()));
    target.signal("CONT");
    let_run(target.pid());
    target.signal("TERM");
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&target.finish().status), Some(libc::SIGTERM));
    assert!(String::from_utf8(recorder.finish().stderr).unwrap().contains("at 99 Hz"));
}

#[test]
fn it_runs_on_if_the_recorder_is_killed() {
    let scratch = Scratch::new();
    let target = start(&scratch, "3.14");
    for _ in 0..3 {
        let recorder = attach(&scratch, &target, &["-F", "9999"]);
        let_run(target.pid());
        drop(recorder);
        let_run(target.pid());
        assert!(!is_traced(target.pid()));
    }
}
