//! All that `record` does works where `perf_event_open` is refused.

use std::fs;

use jitperf_tests::{Background, CALM, Perf, Run, built, let_run, project, tool};

use crate::{Contained, Profile, program, workplace};

#[test]
fn one_line_says_why_timers_are_used_and_perf_reads_the_recording() {
    let scratch = workplace();
    let recorded = Contained.record(&scratch, &[built("example-vm")]);
    let first_line = recorded.summary.lines().next().unwrap();
    assert!(
        first_line.contains("perf_event_open is refused, so sampling with CPU timers at"),
        "{first_line}"
    );
    assert!(!recorded.summary.contains("warning"), "{}", recorded.summary);
    recorded.require_complete();
    for perf in Perf::ALL {
        let samples = perf.samples(&scratch, "perf.data");
        let named =
            samples.iter().filter(|sample| sample.frames.iter().any(|frame| frame.contains("toy::checksum")));
        assert!(named.count() * 10 > samples.len() * 9, "{perf:?}");
    }
}

#[test]
fn runtimes_have_whole_stacks_for_nearly_all_their_time() {
    let scratch = workplace();
    let workload = |name: &str| project(&format!("tests/workloads/{name}"));
    scratch.command("javac").args(["-d", "."]).arg(workload("Chain.java")).succeed();
    for command in [
        vec![tool("python-3.13/bin/python3"), workload("chain.py"), "2".into()],
        vec!["node".into(), workload("chain.js"), "2".into()],
        vec!["java".into(), "Chain".into(), "2".into()],
        vec![tool("dart-sdk/bin/dart"), workload("chain.dart"), "100000".into()],
    ] {
        let recorded = Contained.record_alone(&scratch, &command);
        recorded.require_complete();
        assert!(
            recorded.profile.share(&["wl_outer", "wl_middle", "wl_inner"]) > 25.0,
            "{}",
            recorded.summary
        );
    }
}

#[test]
fn a_static_go_program_has_whole_stacks_and_keeps_its_preemption() {
    let scratch = workplace();
    let mut build = scratch.command("go");
    build.args(["build", "-o", "busy"]).arg(program("busy.go")).env("CGO_ENABLED", "0");
    build.env("GOCACHE", tool("").join("build/go")).env("GOPROXY", "off").envs(CALM).succeed();
    let recorded = Contained.record_alone(&scratch, &["./busy", "200"]);
    assert_eq!(recorded.output, "[3999800 3999800 3999800 3999800]\n");
    recorded.require_share(&["[unsampled]"], 0.0, 5.0);
    // The scheduler has a stack of its own, and spins there for longer on a busy machine.
    let share = |words: &[&str]| recorded.profile.share(words);
    let in_scheduler = share(&["runtime.systemstack"]) + share(&["runtime.mcall"]);
    assert!(share(&["[truncated]"]) - in_scheduler <= 1.0, "{}", recorded.summary);
    assert!(share(&["runtime.newproc.abi0", "runtime.systemstack"]) < 0.25, "a stale caller is shown");
    recorded.require_share(&["main.outer", "main.leaf"], 100.0, 10.0);
}

#[test]
fn children_that_are_gone_at_once_have_names_before_and_after_an_exec() {
    let scratch = workplace();
    for load in ["./loads", "./static"] {
        let recorded = Contained.record(&scratch, &[load, "family", "40"]);
        for function in ["in_fork", "before_exec", "after_exec"] {
            recorded.require_share(&["main", function], 31.0, 10.0);
        }
        recorded.require_share(&["[unknown]"], 0.0, 1.0);
    }
}

#[test]
fn a_library_at_the_address_of_an_unloaded_one_has_its_own_names() {
    let scratch = workplace();
    for name in ["even", "odd"] {
        let library = scratch
            .compile("tests/programs/cpu_time/library.c", &["-shared", "-fPIC", &format!("-DNAME={name}")]);
        fs::rename(library, scratch.path(format!("{name}.so"))).unwrap();
    }
    let recorded = Contained.record(&scratch, &["./loads", "libraries", "100"]);
    recorded.require_share(&["even", "in_user"], 50.0, 10.0);
    recorded.require_share(&["odd", "in_calls"], 50.0, 10.0);
    assert_eq!(
        recorded.profile.weight(&["even", "in_calls"]) + recorded.profile.weight(&["odd", "in_user"]),
        0.0
    );
}

#[test]
fn waiting_time_has_its_stacks_and_its_length() {
    let scratch = workplace();
    for load in ["./loads", "./static"] {
        let recorded = Contained.record(&scratch, &["--wall", load, "sleeps", "1200"]);
        let seconds = recorded.profile.weight(&["main", "asleep"]) / 1e9;
        assert!((0.75..1.0).contains(&seconds), "{seconds} s\n{}", recorded.summary);
    }
    let source = "import time\ndef nap(): time.sleep(0.6)\nnap()";
    let recorded = Contained
        .record(&scratch, &["--wall", tool("python-3.13/bin/python3").to_str().unwrap(), "-c", source]);
    assert!(recorded.profile.weight(&["py::nap"]) > 0.45e9, "{}", recorded.summary);
}

#[test]
fn periods_have_the_time_of_short_threads_at_the_always_on_rate() {
    let scratch = workplace();
    let source = "import threading, time\n\
        def request():\n    while time.thread_time() < 0.02: pass\n\
        while time.process_time() < 3: thread = threading.Thread(target=request); thread.start(); thread.join()";
    let mut record = Contained.jitperf(&scratch);
    record.args(["record", "--every", "1s", "-o", "periods"]).arg(tool("python-3.13/bin/python3"));
    record.args(["-c", source]).succeed();
    assert!(Profile::of(&scratch, "periods").share(&["request"]) > 60.0);
}

#[test]
fn a_running_python_is_attached_to_with_its_time_in_the_kernel() {
    let scratch = workplace();
    let mut python = scratch.unprivileged(tool("python-3.13/bin/python3"));
    let target = Background::start(python.arg(program("split.py")).arg("60000"));
    let_run(target.pid());
    for recorder in [Contained, crate::User, crate::Root] {
        let recorded = recorder.record(&scratch, &["-d", "2", "-p", &target.pid().to_string()]);
        recorded.require_share(&["py::in_calls"], 50.0, 12.0);
        recorded.require_share(&["py::in_user"], 50.0, 12.0);
    }
}

#[test]
fn a_daemon_deletes_its_timer_when_the_recording_has_ended() {
    let scratch = workplace();
    let script =
        "./loads split 60000 >/dev/null 2>&1 & echo $!; until grep -q ID /proc/$!/timers; do :; done";
    let pid: u32 = Contained.record(&scratch, &["sh", "-c", script]).output.trim().parse().unwrap();
    let_run(pid);
    let timers = fs::read_to_string(format!("/proc/{pid}/timers"));
    scratch.command("kill").arg(pid.to_string()).succeed();
    assert_eq!(timers.unwrap(), "");
}

#[test]
fn a_static_program_is_sampled_after_a_wrapper_that_ends_before_it_is_heard_of() {
    let scratch = workplace();
    for _ in 0..6 {
        let recorded = Contained.record(&scratch, &["env", "./static", "deep", "500"]);
        recorded.require_share(&["[unsampled]"], 0.0, 60.0);
    }
}
