use std::process::Command;

use jitperf_stacks::{Frame, FrameKind};
use jitperf_tests::{Background, Run, SOURCES, Scratch, let_run, process_status, tool, wait_for};

use crate::{count, program, python, record, stacks};

#[test]
fn the_program_keeps_its_signal_and_its_system_calls_through_a_fork_and_an_exec() {
    let (scratch, python) = (Scratch::new(), python("3.13"));
    let alone = scratch.command(&python).arg(program("signals.py")).succeed();
    assert!(alone.ends_with("interrupted: 0\ncaught: 2\nchild: 0\n"), "{alone}");
    // Root also samples the kernel.
    for mut recorder in [
        scratch.jitperf(&["record", "-e", "timer"]),
        scratch.jitperf(&["record", "-F", "4999"]),
        record(&scratch),
    ] {
        assert_eq!(recorder.arg(&python).arg(program("signals.py")).succeed(), alone);
    }
    let stacks = stacks(&scratch);
    let line_of_call = |stack: &Vec<Frame>| {
        let spin = stack.iter().position(|frame| crate::name(frame) == Some("spin"))?;
        Some(stack[spin - 1].source.as_ref()?.1)
    };
    let calls: std::collections::BTreeSet<_> = stacks.iter().filter_map(line_of_call).collect();
    assert_eq!(calls.len(), 3, "beside the program's handler, after it, and in the fork");
    assert!(count(&stacks, &["<module>", "again"]) > 20);
}

/// Calls a function of `touchy.c` in Python, and gives what it prints. That must be the same when it is recorded.
#[track_caller]
fn touchy(function: &str) -> String {
    let scratch = Scratch::new();
    scratch.compile("tests/programs/python/touchy.c", &["-shared", "-fPIC", "-pthread", "-Wl,-z,now"]);
    let source = format!("import ctypes; ctypes.CDLL('./touchy').{function}()");
    let run = |mut command: Command| {
        command.args(["timeout", "-s", "KILL", "60"]).arg(python("3.13")).args(["-c", &source]).succeed()
    };
    let alone = run(scratch.command("env"));
    for source in SOURCES {
        let mut recorder = record(&scratch);
        recorder.args(source);
        assert_eq!(run(recorder), alone, "{source:?}");
    }
    alone
}

#[test]
fn a_sample_needs_none_of_a_threads_stack() {
    assert_eq!(touchy("small_stacks"), "both fibers have ended\n");
}

#[test]
fn a_signal_stack_of_any_size_is_the_programs_own() {
    assert!(touchy("signal_stacks").contains("2048 bytes: 0, kept"));
    assert_eq!(touchy("full_signal_stack"), "on its stack: 1; its mask has SIGURG: 0\n");
}

#[test]
fn the_programs_handlers_have_room_on_our_signal_stack() {
    assert_eq!(touchy("hungry_handlers"), "all have returned\n");
}

#[test]
fn no_way_to_wait_with_signals_blocked_notices_a_sample() {
    assert_eq!(touchy("masked_waits"), "blocked: 1; noticed: 0 0 0 0 0 0 0\n".repeat(3) + "received: 0\n");
}

#[test]
fn a_signal_that_the_program_has_blocked_waits_for_it() {
    assert!(touchy("blocked_signals").starts_with("pending: 1; received: 0; then 0, and 1\n"));
}

#[test]
fn no_sample_ends_a_wait_in_place_of_a_signal_that_is_pending() {
    assert_eq!(touchy("waits_for_pending_signals"), "wrong: 0\n");
}

#[test]
fn a_signal_to_a_thread_is_never_lost_in_a_sample() {
    assert_eq!(touchy("signals_to_a_thread"), "more than were sent: 0\n");
    assert_eq!(touchy("raw_signals_to_a_thread"), "none is lost: 1\n");
}

#[test]
fn a_go_library_keeps_its_preemption_when_it_is_started_or_attached_to() {
    let scratch = Scratch::new();
    let mut build = scratch.command("go");
    build.args(["build", "-buildmode=c-shared", "-ldflags=-s", "-o", "go.so"]).arg(program("preempted.go"));
    build.env("GOCACHE", tool("").join("build/go")).env("GOPROXY", "off").succeed();
    let source = "import ctypes; go = ctypes.CDLL('./go.so'); open('up', 'w'); go.Collect(2000)";
    for options in SOURCES {
        let mut recorder = record(&scratch);
        recorder.args(options).args(["timeout", "-s", "KILL", "60"]);
        recorder.arg(python("3.13")).args(["-c", source]).succeed();

        std::fs::remove_file(scratch.path("up")).unwrap();
        let target = Background::start(scratch.command(python("3.13")).args(["-c", source]));
        wait_for(|| scratch.path("up").exists().then_some(()));
        scratch
            .jitperf(&["record", "-F", "4999", "-d", "30", "-p", &target.pid().to_string()])
            .args(options)
            .succeed();
        assert_eq!(process_status(target.pid()).unwrap()[0], "Z", "it has hung");
    }
}

#[test]
fn a_wait_that_unblocks_signals_is_not_interrupted_by_attaching_or_detaching() {
    let scratch = Scratch::new();
    scratch.compile("tests/programs/python/touchy.c", &["-shared", "-fPIC", "-pthread"]);
    for function in ["epoll_for_ever", "epoll_for_ever_in_a_thread"] {
        let source = format!("import ctypes; ctypes.CDLL('./touchy').{function}()");
        let target = Background::start(scratch.command(python("3.13")).args(["-c", &source]));
        let_run(target.pid());
        for source in SOURCES.repeat(12) {
            scratch
                .jitperf(&["record", "-F", "999", "-d", "0.2", "-p", &target.pid().to_string()])
                .args(source)
                .succeed();
        }
        let_run(target.pid());
    }
}

#[test]
fn with_perf_alone_other_programs_get_no_handler() {
    let scratch = Scratch::new();
    let probe = ["grep", "SigCgt", "/proc/self/status"];
    assert_eq!(
        record(&scratch).args(["-e", "cpu-clock"]).args(probe).succeed(),
        scratch.command("env").args(probe).succeed()
    );
}

#[test]
fn deep_recursion_on_a_small_stack_still_works() {
    let source = "import sys, threading\nsys.setrecursionlimit(10**6)\nthreading.stack_size(1 << 17)\n\
        def f(n): return n and 1 + f(n - 1)\nthreading.Thread(target=lambda: print(f(500_000))).start()";
    assert_eq!(record(&Scratch::new()).arg(python("3.14")).args(["-c", source]).succeed(), "500000\n");
}

#[test]
fn with_perf_alone_the_kernels_time_and_a_later_child_keep_their_samples() {
    jitperf_tests::needs_root();
    let source = "import os, subprocess\nzeros = open('/dev/zero', 'rb', 0)\n\
        while os.times().system < 0.3: zeros.read(1 << 24)\n\
        subprocess.run(['awk', 'BEGIN { for (i = 0; i < 1e7; i++); }'])\nprint(sum(os.times()[:4]))";
    let scratch = Scratch::new();
    let output =
        scratch.jitperf(&["record", "-e", "cpu-clock"]).arg(python("3.13")).args(["-c", source]).succeed();
    let (stacks, expected) = (stacks(&scratch), 999.0 * output.trim().parse::<f64>().unwrap());
    let in_kernel = stacks.iter().filter(|stack| stack.last().unwrap().kind == FrameKind::Kernel);
    assert!(in_kernel.count() > 200);
    assert!((0.85..1.15).contains(&(stacks.len() as f64 / expected)), "{} for {expected}", stacks.len());
}
