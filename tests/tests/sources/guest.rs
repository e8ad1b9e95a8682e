//! A program with timers behaves as it does alone.

use jitperf_tests::Run;

use crate::{Contained, User, workplace};

#[test]
fn no_call_is_interrupted_or_cut_short() {
    let scratch = workplace();
    for load in ["./loads", "./static"] {
        let recorded = Contained.record(&scratch, &[load, "calls", "300000"]);
        assert_eq!(recorded.output, "interrupted: 0; cut short: 0\n");
        assert!(recorded.profile.weight(&["calls"]) > 50.0, "{}", recorded.summary);
    }
}

#[test]
fn no_wait_for_an_io_uring_is_interrupted() {
    let scratch = workplace();
    scratch.compile("tests/programs/cpu_time/ring.c", &[]);
    for recorder in [Contained, User] {
        assert_eq!(recorder.record(&scratch, &["./ring", "40000"]).output, "interrupted: 0\n");
    }
}

#[test]
fn the_programs_own_timer_may_use_the_same_clock_and_signal() {
    let scratch = workplace();
    for load in ["./loads", "./static"] {
        assert_eq!(Contained.record(&scratch, &[load, "own_timers", "30"]).output, "signals: 30\n");
    }
}

#[test]
fn a_new_program_inherits_the_mask_that_its_parent_has_set() {
    let scratch = workplace();
    let command = [
        "env",
        "--block-signal=URG",
        "env",
        "./static",
        "becomes",
        "0",
        "env",
        "-i",
        "grep",
        "SigBlk",
        "/proc/self/status",
    ];
    let alone = scratch.command(command[0]).args(&command[1..]).succeed();
    assert!(alone.ends_with("400000\n"), "{alone}");
    assert_eq!(Contained.record(&scratch, &command).output, alone);
}

#[test]
fn a_process_that_enters_a_strict_sandbox_runs_on_and_is_said_to_be_unsampled() {
    let scratch = workplace();
    scratch.compile("tests/programs/cpu_time/sandboxed.c", &["-pthread"]);
    let recorded = Contained.record(&scratch, &["./sandboxed"]);
    assert_eq!(recorded.output, "done\n");
    assert!(
        recorded.summary.contains("sandboxed runs unsampled: it has a seccomp filter"),
        "{}",
        recorded.summary
    );
    assert!(recorded.profile.share(&["[unsampled]"]) > 80.0, "{}", recorded.summary);
    User.record(&scratch, &["./sandboxed"]).require_share(&["work"], 100.0, 10.0);
}

#[test]
fn no_sample_and_no_start_of_a_thread_is_under_way_when_a_sandbox_closes() {
    let scratch = workplace();
    for linking in ["-pie", "-static"] {
        scratch.compile("tests/programs/cpu_time/sandboxed.c", &["-pthread", linking]);
        for recorder in [Contained, User] {
            assert_eq!(recorder.record(&scratch, &["./sandboxed", "300"]).output, "killed: 0\n", "{linking}");
        }
    }
}
