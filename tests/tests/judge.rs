//! The judge of stacks must fail for each kind of fault. These tests give it made-up samples.

use jitperf_tests::{Chain, ShownSample, Toy, function_of};

/// Stacks are written leaf first.
const RIGHT: &str = "leaf inner outer main _start";
const IN_RUNTIME: &str = "compile main _start";

fn chain() -> Chain {
    Chain::new(&["leaf", "inner", "outer"]).called_by(&["main"])
}

/// Samples as folded stacks give them, with no times, addresses or files.
fn untimed(runs: &[(usize, &str)]) -> Vec<ShownSample> {
    let mut samples = Vec::new();
    for &(count, stack) in runs {
        let frames = stack.split_whitespace().map(str::to_owned).collect();
        samples.extend(vec![ShownSample { frames, ..ShownSample::default() }; count]);
    }
    samples
}

/// Samples of one thread, one after the other.
fn timed(runs: &[(usize, &str)]) -> Vec<ShownSample> {
    let mut samples = untimed(runs);
    for (time, sample) in (1..).zip(&mut samples) {
        sample.time = time;
        sample.tid = 1;
    }
    samples
}

#[track_caller]
fn require_fault(outcome: Result<(), String>, expected: &str) {
    assert!(outcome.as_ref().is_err_and(|fault| fault.contains(expected)), "{outcome:?}");
}

#[test]
fn right_stacks_pass_wherever_they_start() {
    let runs = [
        (5, IN_RUNTIME),
        (20, RIGHT),
        (5, "outer main _start"),
        (5, "memcpy inner outer main _start"),
        (5, "[unknown] leaf inner outer main _start [unknown]"),
        (5, "leaf inner outer main __libc_start_main [vm]"),
    ];
    assert_eq!(chain().score(&untimed(&runs)).check(100.0), Ok(()));
    assert_eq!(chain().score(&timed(&runs)).check(100.0), Ok(()));
}

#[test]
fn one_wrong_stack_in_a_hundred_is_counted() {
    let faults = [
        ("a missing frame", "leaf outer main _start"),
        ("a missing caller", "leaf inner outer _start"),
        ("an invented frame", "leaf inner other outer main _start"),
        ("a doubled frame", "leaf inner inner outer main _start"),
        ("a doubled chain", "leaf inner outer main outer main _start"),
        ("swapped frames", "inner leaf outer main _start"),
        ("a cut stack", "leaf inner"),
        ("no root", "leaf inner outer main"),
        ("frames beyond the root", "leaf inner outer main _start [unknown] [unknown]"),
        ("a nameless caller", "leaf [unknown] outer main _start"),
        ("a nameless leaf", "[unknown] inner outer main _start"),
        ("two nameless callees", "[unknown] [unknown] outer main _start"),
        ("no JIT name", "[unknown] [unknown] [unknown] main _start"),
        ("no name at all", "[unknown]"),
    ];
    for (fault, stack) in faults {
        let score = chain().score(&untimed(&[(99, RIGHT), (1, stack)]));
        assert!(score.check(100.0).is_err() && score.check(99.0).is_ok(), "{fault}: {score:?}");
    }
}

#[test]
fn a_low_share_does_not_excuse_lost_names() {
    let samples = untimed(&[(30, RIGHT), (270, "[unknown] [unknown] [unknown] main _start")]);
    require_fault(chain().in_at_least(10).score(&samples).check(95.0), "wanted 95% right");
}

#[test]
fn a_low_share_excuses_the_runtimes_start_and_other_threads_but_no_lost_frames() {
    let chain = chain().in_at_least(10);
    let slow_start = timed(&[(200, IN_RUNTIME), (40, RIGHT), (20, IN_RUNTIME)]);
    assert_eq!(chain.score(&slow_start).check(100.0), Ok(()));

    let mut samples = timed(&[(20, RIGHT), (10, "main _start"), (20, RIGHT)]);
    require_fault(chain.score(&samples).check(95.0), "while it runs");
    for sample in &mut samples[20..30] {
        sample.tid = 2;
    }
    assert_eq!(chain.score(&samples).check(100.0), Ok(()));
}

#[test]
fn too_many_samples_outside_the_program_fail() {
    for other in ["wrong_name main _start", ""] {
        require_fault(chain().score(&untimed(&[(60, RIGHT), (40, other)])).check(95.0), "of all samples");
    }
}

#[test]
fn a_leaf_that_no_sample_has_fails() {
    let samples = untimed(&[(100, "inner outer main _start")]);
    require_fault(chain().score(&samples).check(95.0), "no sample has leaf");
}

#[test]
fn too_few_samples_fail() {
    require_fault(chain().score(&untimed(&[(19, RIGHT)])).check(95.0), "too few");
    assert!(chain().score(&[]).check(0.0).is_err());
}

#[test]
fn only_the_allowed_glue_and_the_allowed_lack_of_a_root_pass() {
    let with_glue = untimed(&[(20, "leaf _PyEval inner _PyEval outer main _start")]);
    assert!(chain().score(&with_glue).check(100.0).is_err());
    assert!(chain().through(&["_Other"]).score(&with_glue).check(100.0).is_err());
    assert_eq!(chain().through_cpython().score(&with_glue).check(100.0), Ok(()));

    let without_root = chain().without_root();
    assert_eq!(without_root.score(&untimed(&[(20, "leaf inner outer main")])).check(100.0), Ok(()));
    assert!(without_root.score(&untimed(&[(20, "leaf inner outer")])).check(100.0).is_err());
}

#[test]
fn perfs_nameless_code_has_lost_its_name_unless_it_is_in_a_binary() {
    let passes = |leaf: &str| {
        let mut samples = untimed(&[(99, RIGHT)]);
        samples.extend(ShownSample::parse(&format!("7/8 1.000000002:\n\t{leaf}\n\t10 main (/vm)\n")));
        chain().score(&samples).check(100.0).is_ok()
    };
    for file in ["[unknown]", "/tmp/perf-7.map", "//anon", "/data/perf.data.jit/jit-0123.so"] {
        assert!(!passes(&format!("7f00 [unknown] ({file})")), "{file}");
    }
    for file in ["/usr/bin/dartvm", "/lib/libc.so.6 (deleted)", "[vdso]"] {
        assert!(passes(&format!("7f00 [unknown] ({file})")), "{file}");
    }
    assert!(passes("ffffffffc0000000 [unknown] ([unknown])"));
}

#[test]
fn a_lone_nameless_frame_in_a_binary_passes_only_outside_the_programs_run() {
    let passes = |runs: &[(usize, &str)]| {
        let mut samples = timed(runs);
        for sample in &mut samples {
            sample.leaf_file = Some("/lib/libgcc_s.so.1".into());
        }
        chain().score(&samples).check(100.0).is_ok()
    };
    assert!(passes(&[(1, "[unknown]"), (99, RIGHT)]));
    assert!(!passes(&[(50, RIGHT), (1, "[unknown]"), (49, RIGHT)]));
}

#[test]
fn perfs_output_is_read_with_or_without_call_chains() {
    let script = "  7/8   1.000000002: \n\t 1f f(void (*)()) (/a (deleted))\n\t 2f g (inlined)\n\n  7/9   2.000000000:   3f h (/b)\n";
    let sample = |tid, time, address, file: &str, frames: &[&str]| ShownSample {
        pid: 7,
        tid,
        time,
        address,
        leaf_file: Some(file.to_owned()),
        frames: frames.iter().map(|&frame| frame.to_owned()).collect(),
    };
    let expected = [
        sample(8, 1_000_000_002, 0x1f, "/a (deleted)", &["f(void (*)())", "g"]),
        sample(9, 2_000_000_000, 0x3f, "/b", &["h"]),
    ];
    assert_eq!(ShownSample::parse(script), expected);
}

#[test]
fn each_runtimes_decoration_is_removed() {
    let frames = [
        "work",
        "py::work:/app/main.py",
        "JS:*work /app/main.js:1:2",
        "Main.work(int)",
        "*file:///app/main.dart_::_work@123",
        "wasm[0]::function[1]::work",
        "__main__::work[abi:v1](long)",
    ];
    assert_eq!(frames.map(function_of), ["work"; 7]);
}

#[test]
fn the_toys_judge_fails_for_a_stale_name_a_lost_name_and_a_low_share() {
    let right = "leaf_1 inner_1 middle_1 outer_1 run_1 main";
    let outcome = |count, other| Toy::score(&untimed(&[(50, right), (count, other)])).check(100.0);
    assert_eq!(outcome(5, "outer_2 run_2 main"), Ok(()));
    for wrong in
        ["leaf_0 inner_1 middle_1 outer_1 run_1 main", "leaf_1 middle_1 outer_1 run_1 main", "[unknown]"]
    {
        require_fault(outcome(1, wrong), "right");
    }
    require_fault(outcome(100, "run_1 main"), "of all samples");
}
