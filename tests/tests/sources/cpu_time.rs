//! Known shares of CPU time come out right.

use jitperf_tests::{Run, Scratch, tool};

use crate::{Contained, Profile, Recorder, Root, User, program, workplace};

const EVERYBODY: [Recorder; 3] = [Contained, User, Root];

#[test]
fn system_calls_and_page_faults_count_for_their_callers_in_c() {
    let scratch = workplace();
    for recorder in EVERYBODY {
        for load in ["./loads", "./static"] {
            let recorded = recorder.record(&scratch, &[load, "split", "1500"]);
            recorded.require_share(&["main", "in_user"], 50.0, 5.0);
            recorded.require_share(&["main", "in_calls"], 30.0, 5.0);
            recorded.require_share(&["main", "in_faults"], 20.0, 5.0);
            assert!(!recorded.summary.contains("warning"), "{}", recorded.summary);
        }
    }
}

/// A runtime's start and its other threads take time too, so only the two functions are compared.
#[track_caller]
fn require_halves(scratch: &Scratch, command: &[&str]) {
    for recorder in EVERYBODY {
        let recorded = recorder.record(scratch, command);
        let [user, kernel] = ["in_user", "in_calls"].map(|name| recorded.profile.share(&[name]));
        let kernels_share = 100.0 * kernel / (user + kernel);
        assert!(
            user + kernel > 70.0 && (45.0..55.0).contains(&kernels_share),
            "{user} {kernel} {}",
            recorded.summary
        );
        assert!(!recorded.summary.contains("Python frames"), "{}", recorded.summary);
    }
}

#[test]
fn system_calls_count_for_their_callers_in_python() {
    let (python, script) = (tool("python-3.13/bin/python3"), program("split.py"));
    require_halves(&workplace(), &[python.to_str().unwrap(), script.to_str().unwrap(), "1500"]);
}

#[test]
fn system_calls_count_for_their_callers_in_node() {
    require_halves(&workplace(), &["node", program("split.js").to_str().unwrap(), "2000"]);
}

#[test]
fn system_calls_count_for_their_callers_in_java() {
    let scratch = workplace();
    scratch.command("javac").args(["-d", "."]).arg(program("Split.java")).succeed();
    require_halves(&scratch, &["java", "Split", "2000"]);
}

#[test]
fn root_keeps_the_kernels_frames_outside_python() {
    Root.record(&workplace(), &["./loads", "split", "500"]).require_share(
        &["in_calls", "sys_getrandom"],
        30.0,
        8.0,
    );
}

#[test]
fn user_only_leaves_the_kernel_out_and_does_not_miss_it() {
    let scratch = workplace();
    for recorder in EVERYBODY {
        let recorded = recorder.record(&scratch, &["--user-only", "./loads", "split", "1000"]);
        recorded.require_share(&["in_calls"], 0.0, 5.0);
        recorded.require_share(&["[unsampled]"], 0.0, 15.0);
    }
}

#[test]
fn what_perf_alone_misses_is_a_row_in_reports_and_in_periods() {
    let scratch = workplace();
    let recorded = User.record(&scratch, &["-e", "cpu-clock", "./loads", "split", "2000"]);
    recorded.require_share(&["in_user"], 50.0, 5.0);
    assert!(recorded.profile.share(&["[unsampled]"]) > 35.0, "{}", recorded.summary);
    assert!(recorded.summary.contains("of the CPU time has no sample"), "{}", recorded.summary);
    let checked = scratch.jitperf(&["check", "perf.data"]).finish();
    assert!(String::from_utf8(checked.stdout).unwrap().contains("of the CPU time has no sample"));

    let options = ["record", "-e", "cpu-clock", "-F", "199", "--every", "1s", "-o", "periods"];
    User.jitperf(&scratch).args(options).args(["./loads", "split", "2000"]).succeed();
    let periods = Profile::of(&scratch, "periods");
    assert!((43.0..57.0).contains(&periods.share(&["in_user"])) && periods.share(&["[unsampled]"]) > 35.0);
}

#[test]
fn threads_that_live_for_less_than_a_period_get_their_share() {
    let scratch = workplace();
    for recorder in EVERYBODY {
        // Starting and ending the threads takes a part of their half. On a busy machine a new thread gets its CPU at a
        // tick, and is then less likely to meet the next. That time must be in the row.
        let recorded = recorder.record(&scratch, &["./loads", "short_threads", "2000"]);
        assert!(recorded.profile.share(&["start_thread", "request"]) > 15.0, "{}", recorded.summary);
        recorded.require_share(&["in_user"], 50.0, 8.0);
        assert_eq!(recorded.profile.weight(&["run_thread", "jitperf", "request"]), 0.0);
    }
}

#[test]
fn threads_that_block_every_signal_keep_their_samples() {
    let scratch = workplace();
    for load in ["./loads", "./static"] {
        Contained.record(&scratch, &[load, "blocked_signals", "1500"]).require_share(
            &["start_thread", "deaf"],
            100.0,
            15.0,
        );
    }
}

#[test]
fn a_timer_copies_past_64_kib_and_past_an_untouched_page() {
    let scratch = workplace();
    for load in ["./loads", "./static"] {
        for (name, function) in [("deep", "deep_thread"), ("untouched", "with_buffer")] {
            let recorded = Contained.record(&scratch, &[load, name, "400"]);
            recorded.require_share(&["[truncated]"], 0.0, 1.0);
            assert!(
                recorded.profile.share(&["start_thread", function, "in_user"]) > 80.0,
                "{}",
                recorded.summary
            );
        }
    }
}

#[test]
fn a_stack_that_perf_ends_at_an_untouched_page_is_blamed_on_that() {
    let summary = User.record(&workplace(), &["-e", "cpu-clock", "./loads", "untouched", "300"]).summary;
    assert!(summary.contains("never touched") && !summary.contains("unwind info"), "{summary}");
}

#[test]
fn pythons_signal_from_perf_brings_the_whole_stack_too() {
    let scratch = workplace();
    scratch.compile("tests/programs/cpu_time/loads.c", &["-shared", "-fPIC"]);
    let python = tool("python-3.13/bin/python3");
    for function in ["deep_thread", "with_buffer"] {
        let source = format!(
            "import ctypes, threading; loads = ctypes.CDLL('./loads'); ctypes.c_long.in_dll(loads, 'size').value = 1000\n\
             def caller(): loads.{function}()\nthreading.Thread(target=caller).start()"
        );
        // At this rate, the buffers outlast a moment in which the recorder gets no CPU.
        let recorded =
            User.record(&scratch, &["-e", "cpu-clock", "-F", "199", python.to_str().unwrap(), "-c", &source]);
        let whole = recorded.profile.weight(&["start_thread", "py::caller", function, "in_user"]);
        assert!(whole > 0.95 * recorded.profile.weight(&["in_user"]) && whole > 0.0, "{}", recorded.summary);
    }
}
