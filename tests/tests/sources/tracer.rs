//! The tracer leaves a process as it was, and leaves alone one that it would harm.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use jitperf_tests::{Background, Run, Scratch, built, let_run, needs_root, process_status, wait_for};

use crate::{Contained, User, workplace};

fn read(pid: u32, file: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap()
}

/// All that the tracer changes in a process.
fn state(pid: u32) -> Vec<String> {
    let mut state = vec![read(pid, "timers"), read(pid, "maps")];
    for thread in fs::read_dir(format!("/proc/{pid}/task")).unwrap() {
        let status = fs::read_to_string(thread.unwrap().path().join("status")).unwrap();
        let is_of_interest = |line: &&str| line.starts_with("SigBlk") || line.starts_with("TracerPid");
        state.extend(status.lines().filter(is_of_interest).map(str::to_owned));
    }
    state
}

fn start(scratch: &Scratch, arguments: &[&str]) -> Background {
    let target = Background::start(scratch.unprivileged(arguments[0]).args(&arguments[1..]));
    let_run(target.pid());
    target
}

#[test]
fn attaching_leaves_no_timer_no_page_and_no_changed_mask() {
    let scratch = workplace();
    let target = start(&scratch, &["./loads", "blocked_signals", "600000"]);
    let before = state(target.pid());
    for recorder in [Contained, User, Contained] {
        let recorded = recorder.record(&scratch, &["-d", "1", "-p", &target.pid().to_string()]);
        assert!(recorded.profile.share(&["start_thread", "deaf"]) > 60.0, "{}", recorded.summary);
        assert_eq!(state(target.pid()), before);
    }
}

#[test]
fn a_sleep_goes_on_through_attaching_and_detaching() {
    let scratch = workplace();
    let target = Background::start(scratch.unprivileged("sleep").arg("600"));
    wait_for(|| read(target.pid(), "syscall").starts_with("230 ").then_some(()));
    let before = state(target.pid());
    Contained.record(&scratch, &["-d", "0.3", "-p", &target.pid().to_string()]);
    wait_for(|| (process_status(target.pid())?[0] == "S").then_some(()));
    assert_eq!(state(target.pid()), before);
}

#[test]
fn a_traced_process_runs_on_if_the_recorder_is_killed() {
    let scratch = workplace();
    let target = start(&scratch, &["./static", "split", "600000"]);
    let recorder =
        Background::start(Contained.jitperf(&scratch).args(["record", "-p", &target.pid().to_string()]));
    wait_for(|| read(target.pid(), "timers").contains("ID").then_some(()));
    let_run(target.pid());
    drop(recorder);
    let_run(target.pid());
}

#[test]
fn a_traced_command_can_be_suspended_and_has_its_exit_status() {
    let scratch = workplace();
    let recorder =
        Background::start(Contained.jitperf(&scratch).args(["record", "./static", "deep", "600000"]));
    let children = || read(recorder.pid(), &format!("task/{}/children", recorder.pid()));
    let program: u32 = wait_for(|| children().split(' ').next()?.parse().ok());
    wait_for(|| read(program, "timers").contains("ID").then_some(()));
    let_run(program);
    recorder.signal_group("TSTP");
    wait_for(|| (process_status(recorder.pid())?[0] == "T").then_some(()));
    recorder.signal_group("CONT");
    let_run(program);
    recorder.signal("TERM");
    assert_eq!(recorder.finish().status.code(), Some(143));
}

#[test]
fn a_sanitized_program_runs_unsampled_and_still_finds_its_leak() {
    let scratch = workplace();
    let source = "#include <stdlib.h>\n#include <time.h>\nint main() { while (clock() < 500000) malloc(clock() < 100000); }";
    fs::write(scratch.path("leaks.c"), source).unwrap();
    for linking in ["-lm", "-static-libasan"] {
        scratch
            .command("gcc")
            .args(["-w", "-fsanitize=address", linking, "leaks.c", "-o", "leaks"])
            .succeed();
        let printed = Contained.jitperf(&scratch).args(["record", "./leaks"]).finish().stderr;
        let printed = String::from_utf8(printed).unwrap();
        assert!(printed.contains("detected memory leaks"), "{printed}");
        assert!(printed.contains("leaks runs unsampled: it has a sanitizer"), "{printed}");
    }
}

#[test]
fn a_debugger_keeps_its_child_even_without_the_preload_library() {
    let scratch = workplace();
    let command = ["--no-setup", "gdb", "-q", "-batch", "-ex", "run", "--args", "./static", "split", "500"];
    let recorded = Contained.record(&scratch, &command);
    assert!(recorded.output.contains("exited normally"), "{}", recorded.output);
    assert!(recorded.summary.contains("static runs unsampled: a debugger"), "{}", recorded.summary);
}

#[test]
fn a_setuid_program_gets_its_privileges_from_a_traced_process_and_from_its_child() {
    needs_root();
    let scratch = workplace();
    scratch.command("cp").arg(built("jitperf")).args(["/usr/bin/id", "."]).succeed();
    scratch.command("cp").args(["id", "unreadable"]).succeed();
    for (name, mode) in [("", 0o777), ("id", 0o4755), ("unreadable", 0o4711)] {
        fs::set_permissions(scratch.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    for command in
        ["./static becomes 100 ./id -u", "./static starts 100 ./id -u", "./static starts 100 ./unreadable -u"]
    {
        let mut record = scratch.command("./jitperf");
        record.args(["record", "-e", "timer"]).args(command.split(' ')).env_remove("XDG_CACHE_HOME");
        assert_eq!(record.uid(65534).gid(65534).succeed(), "0\n", "{command}");
        assert!(crate::Profile::of(&scratch, "perf.data").share(&["in_user"]) > 50.0, "{command}");
    }
}

#[test]
fn the_stop_for_attaching_cuts_no_long_read_short() {
    let scratch = workplace();
    let target = Background::start(scratch.unprivileged("./static").arg("long_reads"));
    wait_for(|| fs::read_link(format!("/proc/{}/fd/9", target.pid())).ok());
    let pid = target.pid().to_string();
    for _ in 0..6 {
        Contained.record(&scratch, &["-d", "0.1", "-p", &pid]);
        scratch.jitperf(&["stacks", "-p", &pid]).succeed();
    }
    assert_ne!(process_status(target.pid()).unwrap()[0], "Z");
}
